/* table.c - the route of every syscall. One that is not listed goes to the kernel: on the
 * carrier, unless it is newer than the table. */
#include "sched/kernel/promote.h"
#include "syscall/call/private_call.h"
#include "syscall/file/calls.h"
#include "syscall/file/fd_alloc.h"
#include "syscall/futex/calls.h"
#include "syscall/memory/calls.h"
#include "syscall/memory/stack_calls.h"
#include "syscall/net/calls.h"
#include "syscall/proc/calls.h"
#include "syscall/signal/calls.h"
#include "syscall/signal/signals.h"
#include "syscall/thread/calls.h"
#include "syscall/thread/seccomp.h"
#include "syscall/time/calls.h"

/* Newer than the oldest supported kernel headers. */
enum { SYS_FUTEX_WAKE = 454, SYS_FUTEX_WAIT, SYS_FUTEX_REQUEUE, SYS_LSM_SET_SELF_ATTR = 460 };
enum { SYS_OPEN_TREE_ATTR = 467 };
/* Every call of Linux 7.0 has been looked at. Its numbers have a gap, and new ones follow in order.
 */
enum { GAP_BEGIN = 337, GAP_END = 424, TABLE_SIZE = 472, BEYOND_ANY_KERNEL = 1024 };

struct route {
	long (*handler)(struct thread *self);
	uint8_t counter;
	uint8_t promotion;
	bool may_block; /* so the handler runs as a coroutine */
};

static long promote_as_listed(struct thread *self);

/* clang-format off */
#define EMULATED(handler) { handler, COUNT_CALLS_EMULATED, 0, false }
#define EMULATED_BLOCKING(handler) { handler, COUNT_CALLS_EMULATED, 0, true }
#define WATCHED(handler) { handler, COUNT_CALLS_DIRECT, 0, false }
#define IO(handler) { handler, COUNT_CALLS_IO, 0, true }
#define POOL_IF_SLOW(handler) { handler, COUNT_CALLS_POOL, 0, true }
#define POOL POOL_IF_SLOW(call_on_pool)
#define PROMOTING(handler) { handler, COUNT_CALLS_PROMOTE, 0, true }
#define PROMOTE(reason) { promote_as_listed, COUNT_CALLS_PROMOTE, COUNT_PROMOTED_##reason, true }

static const struct route routes[TABLE_SIZE] = {
#include "syscall/thread/routes.inc"
#include "syscall/futex/routes.inc"
#include "syscall/memory/routes.inc"
#include "syscall/time/routes.inc"
#include "syscall/signal/routes.inc"
#include "syscall/file/routes.inc"
#include "syscall/net/routes.inc"
};
/* clang-format on */

long call_on_pool(struct thread *self)
{
	return signals_catch_up(pool_syscall(self, self->call, self->context.args));
}

long call_promoted(struct thread *self, enum counter reason)
{
	long result = thread_promote(self, reason);

	return result ? result : call_directly(self);
}

static long promote_as_listed(struct thread *self)
{
	return call_promoted(self, routes[self->call].promotion);
}

static long catch_up_with_files(long result)
{
	return unlikely(LOAD(&files_may_signal, relaxed)) ? signals_catch_up(result) : result;
}

static long call_in_coroutine(struct thread *self)
{
	long (*handler)(struct thread *) = routes[self->call].handler;
	bool watching = unlikely(LOAD(&signalfd_signals, relaxed)) && signalfd_may_answer(self);
	long result = watching ? call_watching_signals(self, handler) : handler(self);

	if (unlikely(result == -ENOSYS))
		result = seccomp_after_refusal(self);
	if (unlikely(result == -EPIPE))
		signal_note_broken_pipe(self);
	signals_precede_result(self);
	return result;
}

static long call_unlisted(struct thread *self)
{
	unsigned number = self->call;

	if (unlikely(number >= GAP_BEGIN) &&
	    (number < GAP_END || (number >= TABLE_SIZE && number < BEYOND_ANY_KERNEL))) {
		count(COUNT_CALLS_PROMOTE);
		return thread_call_blocking(self, call_unknown);
	}
	count(COUNT_CALLS_DIRECT);
	return catch_up_with_files(call_directly(self));
}

long syscall_route(struct thread *self)
{
	unsigned number = self->call;

	if (call_names_hidden(self))
		return -EBADF;
	if (number >= TABLE_SIZE || !routes[number].handler)
		return call_unlisted(self);
	const struct route *route = &routes[number];

	count(route->counter);
	return route->may_block ? thread_call_blocking(self, call_in_coroutine) :
				  route->handler(self);
}

long syscall_dispatch(struct thread *self)
{
	unsigned number = (unsigned)self->context.result;

	if (unlikely(self->context.result == PRIVATE_CALL))
		return private_call_dispatch(self);
	/* The kernel has no call with such a number, but a filter has a verdict. x32's are among
	 * them. */
	self->call = MIN(number, UINT16_MAX - 1);
	return unlikely(seccomp_in_use()) ? seccomp_dispatch(self) : syscall_route(self);
}

HOT_PATH struct context *syscall_enter(struct context *caller)
{
	struct thread *self = CONTAINER_OF(caller, struct thread, context);

	return sched_proceed(self, syscall_dispatch(self));
}
