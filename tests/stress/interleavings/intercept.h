/* intercept.h - included ahead of every real source file in the check. Each atomic operation
 * becomes a point where the explorer may switch actors, sleeping and time become the explorer's,
 * and syscalls go to a made-up kernel. */
#pragma once

#ifndef __ASSEMBLER__

#include "base/base.h"
#include "explore.h"
#include "kernel.h"

#undef LOAD
#undef STORE
#undef EXCHANGE
#undef FETCH
#undef CAS
#undef atomic_thread_fence
#define LOAD(object, order) (explore_load(MAY_PREEMPT), atomic_load(object))
#define STORE(object, value, order)                                                  \
	({                                                                           \
		__auto_type target_ = (object);                                      \
		__typeof__(atomic_load(target_)) value_ = (value);                   \
		if (memory_order_##order == memory_order_seq_cst)                    \
			explore_step();                                              \
		else                                                                 \
			explore_store((void *)target_, sizeof(value_), MAY_PREEMPT); \
		atomic_store(target_, value_);                                       \
	})
#define atomic_thread_fence(order) ((order) == memory_order_seq_cst ? explore_fence() : (void)0)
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

/* To stop within an unlock or a look at the clock would only multiply the schedules. */
#define MAY_PREEMPT false
#include "arch/context.h"
#include "arch/probes.h"
#include "base/clock.h"
#include "base/lock.h"
#include "base/sys.h"
#undef MAY_PREEMPT
#define MAY_PREEMPT true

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
