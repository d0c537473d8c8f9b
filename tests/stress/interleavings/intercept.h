/* intercept.h - included ahead of every real source file in the check. Each atomic operation
 * becomes a point where the explorer may switch actors, and sleeping and time become the
 * explorer's. */
#pragma once

#ifndef __ASSEMBLER__

#include "base/clock.h"
#include "base/sys.h"
#include "explore.h"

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

#define sys_futex_wait(word, value, deadline) explore_sleep(word, value, deadline)
#define sys_futex_wake(word) explore_wake(word)
#define clock_ticks() ((uint64_t)explore_now())

#endif
