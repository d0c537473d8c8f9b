/* probes.h - the kernel's return probes, which tracers put on the program's functions.
 *
 * On entry the kernel replaces the return address with that of a page of its own, and keeps the
 * true one with the kernel thread. Until it has returned, the thread can therefore go on nowhere
 * else, and no other thread may run there. Nothing announces a probe but that page, which the
 * kernel maps at the process's first hit. */
#pragma once

#include "arch/context.h"

/* The page, or 0 until it has been seen. */
extern _Atomic uintptr_t probe_page;

void probes_init(void);
/* Makes a syscall to see if the page is there by now. */
void probes_look(void);
/* Might a probe await a return of this thread's? A stale word on its stack can make it seem so. */
bool probes_may_await(const struct context *context);
