#include "arch/probes.h"

#include <sys/auxv.h>
#include <sys/mman.h>

#include "arch/patch/code.h"
#include "arch/user.h"
#include "base/memory.h"

/* The kernel asks for the last page of the address space, with four or five levels of tables. */
#define LAST_PAGE(bits) ((1UL << (bits)) - 2 * PAGE_BYTES)
#define DEEPEST_STACK (64 * MIB)

enum { WORDS_AT_ONCE = 64, LONGEST_TRAMPOLINE = 32 };

PER_ACTIVATION _Atomic uintptr_t probe_page;
static PER_ACTIVATION uintptr_t expected_page, first_stack_top;

PER_ACTIVATION bool probes_traps_show;

static void set_mark(void)
{
	__asm__ volatile("mov %0, %%es" : : "r"((unsigned)PROBES_MARK) : "memory");
}

static bool does_trap_clear_mark(void)
{
	volatile char *page = pages_map_lasting(PAGE_BYTES);

	if (!page)
		return false;
	set_mark();
	*page = 1;
	bool cleared = probes_have_trapped();

	pages_unmap_lasting((void *)page, PAGE_BYTES);
	return cleared;
}

static bool has_five_levels(void)
{
	long page = sys(SYS_mmap, LAST_PAGE(56), PAGE_BYTES, PROT_NONE,
			MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);

	if (!sys_failed(page))
		sys(SYS_munmap, page, PAGE_BYTES);
	return !sys_failed(page) || page == -EEXIST;
}

void probes_init(void)
{
	first_stack_top = getauxval(AT_RANDOM);
	probes_traps_show = does_trap_clear_mark();
	expected_page = has_five_levels() ? LAST_PAGE(56) : LAST_PAGE(47);
	/* Where addresses are not random the stack is there, and only the first return tells. */
	if (memory_is_partly_writable((struct span){ expected_page, expected_page + 1 }))
		expected_page = 0;
	probes_look();
}

void probes_look(void)
{
	set_mark();
	if (!expected_page || LOAD(&probe_page, relaxed))
		return;
	long result = sys(SYS_madvise, expected_page, PAGE_BYTES, MADV_WILLNEED);

	if (!result || result == -EBADF) /* without swap, the advice needs a file */
		STORE(&probe_page, expected_page, relaxed);
}

bool probes_may_await(const struct context *context)
{
	uintptr_t page = LOAD(&probe_page, relaxed), at = ALIGN_DOWN(context->sp, sizeof(at));
	/* glibc keeps a thread's TLS at the top of its stack. A top below `at` wraps round. */
	size_t left = MIN(context->tls - at, first_stack_top - at) / sizeof(at);
	uintptr_t words[WORDS_AT_ONCE];

	if (!page)
		return false;
	if (context->ip - page < PAGE_BYTES || left > DEEPEST_STACK / sizeof(at))
		return true;
	for (size_t count; (count = MIN(left, WORDS_AT_ONCE)); left -= count, at += sizeof(words)) {
		if (user_copy(words, (const void *)at, count * sizeof(at)))
			return true;
		for (size_t i = 0; i < count; i++)
			if (words[i] - page < PAGE_BYTES)
				return true;
	}
	return false;
}

bool probes_begin_visit(struct context *context, struct cpu *host)
{
	uintptr_t page = LOAD(&probe_page, relaxed);
	struct {
		uint64_t r11, rcx, return_address;
	} pushed;

	if (!page || context->ip - page >= LONGEST_TRAMPOLINE)
		return false;
	/* The trampoline is one int3, or from Linux 6.11 on a syscall. */
	if (context->ip != page + 1) {
		if (USER_READ(&pushed, context->sp))
			return false;
		context->r11 = pushed.r11;
		context->rcx = pushed.rcx;
		context->sp += sizeof(pushed);
	}
	context->ip = page;
	context->flags |= TRAP_FLAG;
	host->has_visitor = true;
	return true;
}

bool probes_end_visit(struct context *context)
{
	if (likely(!cpu_self()->has_visitor))
		return false;
	cpu_self()->has_visitor = false;
	context->flags &= ~TRAP_FLAG;
	return true;
}
