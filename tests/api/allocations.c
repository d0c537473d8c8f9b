/* allocations.c - stands in for malloc and free, to count and to fail what libweft asks for. */
#include <link.h>

#include "cases.h"

void *libc_malloc(size_t size) __asm__("__libc_malloc");
void libc_free(void *memory) __asm__("__libc_free");

static uintptr_t code_start, code_size;
static atomic_long live, until_failure = -1;

static int find_code(struct dl_phdr_info *object, size_t size, void *unused)
{
	(void)size, (void)unused;
	for (int i = 0; strstr(object->dlpi_name, "libweft") && i < object->dlpi_phnum; i++) {
		if (object->dlpi_phdr[i].p_flags & PF_X && object->dlpi_phdr[i].p_type == PT_LOAD) {
			code_start = object->dlpi_addr + object->dlpi_phdr[i].p_vaddr;
			code_size = object->dlpi_phdr[i].p_memsz;
		}
	}
	return 0;
}

__attribute__((constructor)) static void find_library(void)
{
	dl_iterate_phdr(find_code, NULL);
	CHECK(code_size, >, 0);
}

#define CALLED_BY_WEFT ((uintptr_t)__builtin_return_address(0) - code_start < code_size)

void *malloc(size_t size)
{
	if (CALLED_BY_WEFT && until_failure >= 0 && until_failure-- == 0) {
		errno = ENOMEM;
		return NULL;
	}
	void *memory = libc_malloc(size);

	if (memory && CALLED_BY_WEFT)
		live++;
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
