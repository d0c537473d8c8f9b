/* sys.h - real syscalls, which return a negative errno and leave the program's errno alone.
 * They reach the kernel because syscall dispatch exempts the runtime's own code. */
#pragma once

#include <linux/futex.h>
#include <signal.h>
#include <time.h>

#include "arch/syscalls.h"
#include "base/base.h"

/* Set under a seccomp filter. True for a call that the runtime must do without. */
PER_ACTIVATION
__attribute__((weak)) bool (*_Atomic sys_is_forbidden)(long number, const long args[6]);

static inline bool sys_may(long number, const long args[6])
{
	bool (*is_forbidden)(long, const long *) = LOAD(&sys_is_forbidden, acquire);

	return likely(!is_forbidden) || !is_forbidden(number, args);
}

static __attribute__((noinline, cold, unused)) long sys_filtered(long number, long a, long b,
								 long c, long d, long e, long f)
{
	const long args[6] = { a, b, c, d, e, f };

	return sys_may(number, args) ? sys6(number, a, b, c, d, e, f) : -ENOSYS;
}

static inline long sys_own(long number, long a, long b, long c, long d, long e, long f)
{
	if (unlikely(LOAD(&sys_is_forbidden, relaxed)))
		return sys_filtered(number, a, b, c, d, e, f);
	return sys6(number, a, b, c, d, e, f);
}

#define SYS_PADDED(number, a, b, c, d, e, f, ...) \
	sys_own(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
/* sys(SYS_name, up to six arguments): a call of the runtime's own. */
#define sys(...) SYS_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

/* A call of the program's, which a filter must see. */
static inline long sys_with(long number, const long args[6])
{
	return sys6(number, args[0], args[1], args[2], args[3], args[4], args[5]);
}

static inline bool sys_failed(long result)
{
	return (unsigned long)result > -4096UL;
}

/* The deadline is absolute, on CLOCK_MONOTONIC; NULL waits for ever. */
static inline long sys_futex_wait(_Atomic uint32_t *word, uint32_t value,
				  const struct timespec *deadline)
{
	return sys(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, value, deadline, 0,
		   FUTEX_BITSET_MATCH_ANY);
}

static inline void sys_futex_wake(_Atomic uint32_t *word)
{
	sys(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT32_MAX);
}

/* A set of signals as the kernel has it. */
typedef uint64_t sigbits;
#define SIGBIT(signal) ((sigbits)1 << ((signal)-1))
#define ALL_SIGNALS (~(sigbits)0)
enum { LAST_SIGNAL = 64, SIGNAL_HAS_RESTORER = 0x04000000 };

struct kernel_sigaction {
	void *handler;
	unsigned long flags;
	void *restorer;
	sigbits mask;
};

/* Returns the mask that was in force. */
static inline sigbits sys_sigmask(int how, sigbits set)
{
	sigbits old = 0;

	sys(SYS_rt_sigprocmask, how, &set, &old, sizeof(set));
	return old;
}

static inline long sys_sigaction(int signal, const struct kernel_sigaction *action,
				 struct kernel_sigaction *old)
{
	return sys(SYS_rt_sigaction, signal, action, old, sizeof(sigbits));
}
