/* allocations.c - stands in for malloc and free, to count and to fail what libweft asks for. */
#include <dlfcn.h>
#include <link.h>

#include "cases.h"

/* NEXT is the prefix under which the real allocator has them: glibc's, or a sanitizer's. */
void *libc_malloc(size_t size) __asm__(NEXT "malloc");
void libc_free(void *memory) __asm__(NEXT "free");

static uintptr_t code_start, code_size;
static atomic_long live, until_failure = -1;

static int find_code(struct dl_phdr_info *object, size_t size __attribute__((unused)),
		     void *function)
{
	for (int i = 0; i < object->dlpi_phnum; i++) {
		const Elf64_Phdr *segment = &object->dlpi_phdr[i];
		uintptr_t start = object->dlpi_addr + segment->p_vaddr;

		if (segment->p_type == PT_LOAD && (uintptr_t)function - start < segment->p_memsz) {
			code_start = start;
			code_size = segment->p_memsz;
		}
	}
	return 0;
}

__attribute__((constructor)) static void find_library(void)
{
	dl_iterate_phdr(find_code, dlsym(RTLD_NEXT, "weft_now"));
	CHECK(code_size, >, 0);
}

#define CALLED_BY_WEFT ((uintptr_t)__builtin_return_address(0) - code_start < code_size)

void *malloc(size_t size)
{
	if (!CALLED_BY_WEFT) /* a tail call, since LeakSanitizer goes by the caller too */
		return libc_malloc(size);
	if (until_failure >= 0 && until_failure-- == 0) {
		errno = ENOMEM;
		return NULL;
	}
	void *memory = libc_malloc(size);

	live += memory != NULL;
	return memory;
}

void free(void *memory)
{
	if (memory && CALLED_BY_WEFT) {
		/* So that a use after this shows. */
		for (size_t i = 0; i < malloc_usable_size(memory) && i < 256; i++)
			((volatile unsigned char *)memory)[i] = 0xdb;
		live--;
	}
	libc_free(memory);
}

long live_allocations(void)
{
	return live;
}

void fail_allocation_after(long successes)
{
	until_failure = successes;
}
