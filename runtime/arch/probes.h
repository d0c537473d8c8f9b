/* probes.h - the kernel's return probes, which tracers put on the program's functions.
 *
 * On entry the kernel replaces the return address with that of a page of its own, and keeps the
 * true one with the kernel thread. Until it has returned, no other thread may run there, and a
 * thread that must go on elsewhere has to come back for the return: a visit. Nothing announces a
 * probe but that page, which the kernel maps at the process's first hit.
 *
 * A hit is a trap, and a return from a trap clears a null selector in ES, which 64-bit code never
 * uses. So a kernel thread that still has its mark there has had no hit, and need not look. */
#pragma once

#include "arch/context.h"

/* The page, or 0 until it has been seen. */
extern _Atomic uintptr_t probe_page;

/* False on CPUs that keep the mark, as with FRED. There only a run's length hints at a first hit.
 */
extern bool probes_traps_show;

enum { PROBES_MARK = 3 };

/* Since the calling kernel thread's last look. */
static inline bool probes_have_trapped(void)
{
	unsigned selector;

	__asm__ volatile("mov %%es, %0" : "=r"(selector));
	return (uint16_t)selector != PROBES_MARK;
}

void probes_init(void);
/* Makes a syscall to see if the page is there by now. */
void probes_look(void);
/* Might a probe await a return of this thread's? A stale word on its stack can make it seem so. */
bool probes_may_await(const struct context *context);

/* After a SIGILL. If that came of a return which this kernel thread knew nothing of, the thread
 * will make it again as the visitor of `host`, step by step, and call the attention hook
 * afterwards. */
bool probes_begin_visit(struct context *context, struct cpu *host);
/* In that hook, which may also come before the return. False if there was no visit. */
bool probes_end_visit(struct context *context);
