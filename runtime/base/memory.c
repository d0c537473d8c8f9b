#include "base/memory.h"

#include <sys/mman.h>

#include "base/lock.h"
#include "base/sys.h"

enum { SMALLEST_SHIFT = 5, LARGEST_SHIFT = 14, BLOCK_BYTES = 1 << 16 };

static PER_ACTIVATION struct size_class {
	struct lock lock;
	void *freed;
	char *fresh, *fresh_end;
} classes[LARGEST_SHIFT + 1];

void *pages_map(size_t size)
{
	long pages = sys(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (sys_failed(pages))
		return NULL;
	if (size >= MIB) /* a huge page would make the untouched parts resident */
		sys(SYS_madvise, pages, size, MADV_NOHUGEPAGE);
	return (void *)pages;
}

void pages_unmap(void *pages, size_t size)
{
	sys(SYS_munmap, pages, size);
}

void pages_release(void *start, size_t size)
{
	uintptr_t first = ALIGN_UP((uintptr_t)start, PAGE_BYTES);
	uintptr_t end = ALIGN_DOWN((uintptr_t)start + size, PAGE_BYTES);

	if (first < end)
		sys(SYS_madvise, first, end - first, MADV_DONTNEED);
}

static unsigned shift_for(size_t size)
{
	return size <= 1U << SMALLEST_SHIFT ? SMALLEST_SHIFT : 64 - __builtin_clzl(size - 1);
}

void *memory_alloc(size_t size)
{
	unsigned shift = shift_for(size);

	if (shift > LARGEST_SHIFT)
		return pages_map(size);
	struct size_class *class = &classes[shift];

	lock(&class->lock);
	void *memory = class->freed;

	if (memory) {
		class->freed = *(void **)memory;
	} else {
		if (class->fresh == class->fresh_end) {
			class->fresh = pages_map(BLOCK_BYTES);
			class->fresh_end = class->fresh ? class->fresh + BLOCK_BYTES : NULL;
		}
		memory = class->fresh;
		if (memory)
			class->fresh += 1UL << shift;
	}
	unlock(&class->lock);
	return memory ? memset(memory, 0, size) : NULL;
}

void memory_free(void *memory, size_t size)
{
	unsigned shift = shift_for(size);

	if (!memory)
		return;
	if (shift > LARGEST_SHIFT) {
		pages_unmap(memory, size);
		return;
	}
	lock(&classes[shift].lock);
	*(void **)memory = classes[shift].freed;
	classes[shift].freed = memory;
	unlock(&classes[shift].lock);
}
