#include "arch/patch/embedded.h"

#include <sys/mman.h>

#include "base/sys.h"

/* Each field is a distance from itself, so the table needs no relocation of its own. */
struct embedded_pointer {
	int32_t place, target;
};

#pragma GCC visibility push(hidden)
extern const char embedded_code[], embedded_code_end[], embedded_data[], embedded_data_end[];
extern const struct embedded_pointer embedded_pointers[], embedded_pointers_end[];
#pragma GCC visibility pop

static bool protect(const char *start, const char *end, int rights)
{
	uintptr_t first = ALIGN_DOWN((uintptr_t)start, PAGE_BYTES);

	return !sys(SYS_mprotect, first, (uintptr_t)end - first, rights);
}

static uintptr_t follow(const int32_t *distance)
{
	return (uintptr_t)distance + *distance;
}

bool embedded_prepare(void)
{
	static bool is_ready;

	if (is_ready || !protect(embedded_data, embedded_data_end, PROT_READ | PROT_WRITE))
		return is_ready;
	for (const struct embedded_pointer *p = embedded_pointers; p < embedded_pointers_end; p++) {
		uintptr_t target = follow(&p->target);

		memcpy((void *)follow(&p->place), &target, sizeof(target)); /* some are packed */
	}
	protect(embedded_data, embedded_data_end, PROT_READ); /* decoding keeps no state */
	return is_ready = protect(embedded_code, embedded_code_end, PROT_READ | PROT_EXEC);
}
