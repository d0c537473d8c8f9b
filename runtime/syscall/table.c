/* table.c - dispatches each syscall by its row. The rows are in each family's routes.inc. One that
 * has no handler goes to the kernel: on the carrier, unless it is newer than the table. */
#include "syscall/table.h"

#include "sched/trace.h"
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
enum { SYS_FCHMODAT2 = 452, SYS_SETXATTRAT = 463, SYS_GETXATTRAT, SYS_LISTXATTRAT };
enum { SYS_REMOVEXATTRAT = 466, SYS_OPEN_TREE_ATTR, SYS_FILE_GETATTR, SYS_FILE_SETATTR };
/* Every call of Linux 7.0 has been looked at. Its numbers have a gap, and new ones follow in order.
 */
enum { GAP_BEGIN = 337, GAP_END = 424, TABLE_SIZE = 472, BEYOND_ANY_KERNEL = 1024 };

enum { BAD_ADDRESS = -4096 };

#define ROUTE(function, route, blocks) \
	.handler = (function), .counter = COUNT_CALLS_##route, .may_block = (blocks)
#define EMULATED(function) ROUTE(function, EMULATED, false)
#define EMULATED_BLOCKING(function) ROUTE(function, EMULATED, true)
#define WATCHED(function) ROUTE(function, DIRECT, false)
#define IO(function) ROUTE(function, IO, true)
#define POOL_IF_SLOW(function) ROUTE(function, POOL, true)
#define POOL POOL_IF_SLOW(call_on_pool)
#define PROMOTING(function) ROUTE(function, PROMOTE, true)
#define PROMOTE(reason) PROMOTING(call_promoted_as_listed), .promotion = COUNT_PROMOTED_##reason
#define AT(directories) .fds = (directories), .has_paths = true
#define PROBE(argument, value, error) .probe = { true, false, argument, error, value }
#define PROBE_PER_FD(argument, value, error) .probe = { true, true, argument, error, value }

/* The row after the last stands for every other call. */
static const struct call_row rows[TABLE_SIZE + 1] = {
#include "syscall/file/routes.inc"
#include "syscall/futex/routes.inc"
#include "syscall/memory/routes.inc"
#include "syscall/net/routes.inc"
#include "syscall/signal/routes.inc"
#include "syscall/thread/routes.inc"
#include "syscall/time/routes.inc"
};

static long catch_up_with_files(long result)
{
	return unlikely(LOAD(&files_may_signal, relaxed)) ? signals_catch_up(result) : result;
}

static long call_in_fiber(struct thread *self)
{
	call_handler *handler = self->row->handler;
	bool watching = unlikely(LOAD(&signalfd_signals, relaxed)) && signalfd_may_answer(self);
	long result = watching ? call_watching_signals(self, handler) : handler(self);

	if (unlikely(result == -ENOSYS))
		result = seccomp_after_refusal(self);
	if (unlikely(result == -EPIPE))
		signal_note_broken_pipe(self);
	if (unlikely(result == -EFBIG))
		result = signal_note_large_file(self);
	if (self->row->counter == COUNT_CALLS_POOL)
		return signals_catch_up(result);
	signals_precede_result(self);
	return result;
}

static OUT_OF_LINE long call_unlisted(struct thread *self)
{
	unsigned number = self->call;

	if (unlikely(number >= GAP_BEGIN) &&
	    (number < GAP_END || (number >= TABLE_SIZE && number < BEYOND_ANY_KERNEL))) {
		count(COUNT_CALLS_PROMOTE);
		return thread_call_blocking(self, call_unknown);
	}
	count(COUNT_CALLS_DIRECT);
	long result = call_directly(self);

	return catch_up_with_files(unlikely(result == -EFBIG) ? signal_note_large_file(self) :
								result);
}

static long route(struct thread *self)
{
	const struct call_row *row = self->row;

	if (call_names_hidden(self))
		return -EBADF;
	if (!row->handler)
		return call_unlisted(self);
	count(row->counter);
	long result = row->at_once ? row->at_once(self) : NOT_AT_ONCE;

	if (result != NOT_AT_ONCE) {
		signals_precede_result(self);
		return result;
	}
	return row->may_block ? thread_call_blocking(self, call_in_fiber) : row->handler(self);
}

long syscall_dispatch(struct thread *self)
{
	unsigned number = (unsigned)self->context.result;

	self->row = &rows[MIN(number, TABLE_SIZE)];
	if (unlikely(self->context.result == PRIVATE_CALL)) {
		self->call = UINT16_MAX;
		return private_call_dispatch(self);
	}
	/* The kernel has no call with such a number, but a filter has a verdict. x32's are among
	 * them. */
	self->call = MIN(number, UINT16_MAX - 1);
	trace_call(self);
	return unlikely(seccomp_in_use()) ? seccomp_dispatch(self, route) : route(self);
}

HOT_PATH struct context *syscall_enter(struct context *caller)
{
	struct thread *self = CONTAINER_OF(caller, struct thread, context);

	long step = syscall_dispatch(self);

	/* Most calls end at once, and well. */
	if (unlikely(step < 0 || self->wait.gave_up))
		return sched_proceed(self, step);
	ASSERT_NO_LOCKS("the end of a call");
	caller->result = step;
	return caller;
}
