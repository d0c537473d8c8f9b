/* intercept.h - included ahead of every real source file in the check. Each atomic operation
 * becomes a point where the explorer may switch actors, sleeping and time become the explorer's,
 * and syscalls go to a made-up kernel. */
#pragma once

#ifndef __ASSEMBLER__

#include "arch/context.h"
#include "arch/probes.h"
#include "base/clock.h"
#include "base/sys.h"
#include "explore.h"
#include "kernel.h"

#undef LOAD
#undef STORE
#undef EXCHANGE
#undef FETCH
#undef CAS
#define LOAD(object, order) (explore_step(), atomic_load(object))
#define STORE(object, value, order) (explore_step(), atomic_store(object, value))
#define EXCHANGE(object, value, order)          \
	({                                      \
		explore_step();                 \
		atomic_exchange(object, value); \
	})
#define FETCH(op, object, value, order)           \
	({                                        \
		explore_step();                   \
		atomic_fetch_##op(object, value); \
	})
#define CAS(object, expected, value)                                     \
	({                                                               \
		explore_step();                                          \
		atomic_compare_exchange_strong(object, expected, value); \
	})

#define sys_futex_wait(word, value, deadline)         \
	({                                            \
		explore_sleep(word, value, deadline); \
		0;                                    \
	})
#define sys_futex_wake(word) explore_wake(word)
#define sys_own kernel_syscall
#define sys_sigmask(how, set) ({ (sigbits)(set); })
#define arch_syscall_interruptible kernel_syscall_interruptible
#define probes_have_trapped() false /* a real interrupt would change the schedule */
#define arch_clone kernel_clone
#define clock_ticks() ((uint64_t)explore_now())

#endif
