#include "base/memory.h"

#include <sys/mman.h>

#include "base/list.h"
#include "base/lock.h"
#include "base/sys.h"

enum { SMALLEST_SHIFT = 5, LARGEST_SHIFT = 14, BLOCK_BYTES = 1 << 16 };

static PER_ACTIVATION struct size_class {
	LOCK(size_class) lock;
	void *freed;
	char *fresh, *fresh_end;
} classes[LARGEST_SHIFT + 1];

/* Lies just past the bytes that were asked for. */
struct mapping {
	struct link link;
	char *start;
};

static PER_ACTIVATION_BUSY struct {
	LOCK(pages) lock;
	struct list list;
} mappings;

/* Well below where the kernel puts the program's mappings. The runtime maps at any moment, and must
 * not take a range that the program has just unmapped in order to map it again. */
#define SPAN (256 * 1024 * MIB)
#define TOP (ALIGN_DOWN((uintptr_t)classes, MIB) - SPAN)

static uintptr_t choose_address(size_t size)
{
	static struct {
		_Atomic uintptr_t bytes CACHE_ALIGNED;
	} used;

	size = ALIGN_UP(size, PAGE_BYTES);
	return TOP - FETCH(add, &used.bytes, size, relaxed) % SPAN - size;
}

bool pages_seem_own(uintptr_t start, uintptr_t end)
{
	return start >= TOP - SPAN && end <= TOP;
}

static long map(size_t size)
{
	/* A huge page would make the untouched parts resident, and small neighbours merge into
	 * room for one. MAP_STACK keeps those away only from Linux 6.7 on. */
	long pages = sys(SYS_mmap, choose_address(size), size, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);

	if (!sys_failed(pages))
		sys(SYS_madvise, pages, size, MADV_NOHUGEPAGE);
	return pages;
}

void *pages_map_lasting(size_t size)
{
	long pages = map(size);

	return sys_failed(pages) ? NULL : (void *)pages;
}

void pages_unmap_lasting(void *pages, size_t size)
{
	sys(SYS_munmap, pages, size);
}

static size_t mapping_offset(size_t size)
{
	return ALIGN_UP(size, _Alignof(struct mapping));
}

static char *mapping_end(const struct mapping *mapping)
{
	return (char *)ALIGN_UP((uintptr_t)(mapping + 1), PAGE_BYTES);
}

void *pages_map(size_t size)
{
	size_t total = mapping_offset(size) + sizeof(struct mapping);
	long result = map(total);

	if (result == -EAGAIN) { /* after mlockall(MCL_FUTURE), the limit on locked memory */
		pages_unlock_all();
		result = map(total);
	}
	char *pages = (char *)result;

	if (sys_failed(result))
		return NULL;
	struct mapping *mapping = (struct mapping *)(pages + mapping_offset(size));

	mapping->start = pages;
	lock(&mappings.lock);
	list_append(&mappings.list, &mapping->link);
	unlock(&mappings.lock);
	return pages;
}

void pages_unmap(void *pages, size_t size)
{
	struct mapping *mapping = (struct mapping *)((char *)pages + mapping_offset(size));

	lock(&mappings.lock);
	list_remove(&mappings.list, &mapping->link);
	unlock(&mappings.lock);
	pages_unmap_lasting(pages, mapping_end(mapping) - mapping->start);
}

void pages_begin_copy(void)
{
	lock(&mappings.lock);
}

void pages_end_copy(void)
{
	unlock(&mappings.lock);
}

void pages_unmap_all(void)
{
	char *start = NULL, *end = NULL;

	/* Each mostly lies just below the one before, so a few calls do. */
	LIST_FOR_EACH(mapping, &mappings.list, struct mapping, link) {
		if (mapping_end(mapping) != start) {
			if (start)
				pages_unmap_lasting(start, end - start);
			end = mapping_end(mapping);
		}
		start = mapping->start;
	}
	if (start)
		pages_unmap_lasting(start, end - start);
}

void pages_zero(char *start, size_t size)
{
	size_t head = -(uintptr_t)start % PAGE_BYTES;
	size_t whole = size > head ? ALIGN_DOWN(size - head, PAGE_BYTES) : 0;

	if (!whole || sys(SYS_madvise, start + head, whole, MADV_DONTNEED))
		head = whole = 0; /* it is locked */
	memset(start, 0, head);
	memset(start + head + whole, 0, size - head - whole);
}

extern char tables_start[] __asm__("__bss_start") __attribute__((visibility("hidden")));

void pages_unlock_tables(void)
{
	sys(SYS_munlock, tables_start, image_end - tables_start);
}

void pages_unlock_all(void)
{
	sys(SYS_munlock, image_start, image_end - image_start);
	lock(&mappings.lock);
	LIST_FOR_EACH(mapping, &mappings.list, struct mapping, link)
		sys(SYS_munlock, mapping->start, mapping_end(mapping) - mapping->start);
	unlock(&mappings.lock);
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
