/* signalfd.c - making and reading a signalfd. */
#include "syscall/file/signalfd.h"

#include <poll.h>
#include <sys/uio.h>

#include "io/poll_safety.h"
#include "sched/kernel/keeper.h"
#include "syscall/file/calls.h"
#include "syscall/file/io_call.h"
#include "syscall/signal/signal_staging.h"

long call_signalfd(struct thread *self)
{
	sigbits set;

	if (!USER_READ(&set, ARG(self, 1)))
		signalfd_note_mask(set);
	if (INT_ARG(self, 0) == -1)
		return call_creating(self);
	long result = call_directly(self);

	signalfd_note_edge(ALL_SIGNALS);
	signalfd_announce_to_all(ALL_SIGNALS);
	return result;
}

static size_t room_for_records(struct thread *self)
{
	const struct iovec *vector = POINTER_ARG(self, 1);
	struct iovec part;
	size_t bytes = self->call == SYS_read ? ARG(self, 2) : 0;

	for (size_t i = 0;
	     self->call == SYS_readv && i < MIN((size_t)ARG(self, 2), (size_t)UIO_MAXIOV) &&
	     !USER_READ(&part, vector + i);
	     i++)
		bytes += part.iov_len;
	return bytes / RECORD_BYTES;
}

static long read_without_waiting(struct io_call *call)
{
	struct thread *self = call->waiter.thread;
	const struct iovec whole = { POINTER_ARG(self, 1), ARG(self, 2) };
	bool vectored = self->call == SYS_readv;
	long result = sys(SYS_preadv2, io_call_fd(call), vectored ? ARG(self, 1) : (long)&whole,
			  vectored ? ARG(self, 2) : 1, -1, 0, RWF_NOWAIT);

	return result == -EOPNOTSUPP ? ATTEMPT_IMPOSSIBLE : result;
}

/* Another reader may have been quicker, and nothing could interrupt a wait here. */
static long try_read(struct io_call *call)
{
	struct thread *self = call->waiter.thread;
	long result = read_without_waiting(call);

	if (result != ATTEMPT_IMPOSSIBLE)
		return result;
	if (!io_call_poll(call, POLLIN))
		return -EAGAIN;
	return sys(self->call, io_call_fd(call), ARG(self, 1), ARG(self, 2));
}

static bool is_ready_with(struct io_call *call, sigbits set)
{
	struct staging staging;

	staging_begin_samples(&staging, set);
	bool is_ready = io_call_poll(call, POLLIN);

	staging_end(&staging, call->waiter.thread);
	return is_ready;
}

static long try_read_staged(struct io_call *call, sigbits set)
{
	struct thread *self = call->waiter.thread;
	struct staging staging;

	if (!is_ready_with(call, set))
		return -EAGAIN;
	staging_begin(&staging, self, set, MAX(room_for_records(self), (size_t)1));
	long result = try_read(call);
	const long records = staging.set & REAL_TIME_SIGNALS ? result / RECORD_BYTES : 0;
	struct signal_info info;

	/* The buffers of a readv may overlap, so nothing is stored until all has been seen. */
	for (long i = 0; i < records && signalfd_load_record(self, i, &info); i++)
		staging_note_taken(&staging, &info);
	for (long i = 0; i < records && signalfd_load_record(self, i, &info); i++)
		if (staging_put_in_order(&staging, self, &info))
			signalfd_store_record(self, i, &info);
	staging_end(&staging, self);
	return result;
}

static long read_held_first(struct io_call *call)
{
	sigbits set = signalfd_candidates(call->waiter.thread);
	long result = set ? try_read_staged(call, set) : -EAGAIN;

	if (result != -EAGAIN)
		return result;
	if (!signalfd_sees_kicks()) /* which the read would take for signals */
		return read_without_waiting(call);
	kicks_defer();
	result = try_read(call);
	kicks_resume();
	return result;
}

static long attempt_read(struct io_call *call)
{
	const sigbits paused = signal_relay_pause(ALL_SIGNALS);
	const long result = read_held_first(call);

	signal_relay_resume(paused);
	return result;
}

/* In place of a blocking read, which could take a kick. A poll follows the number and not the file,
 * so it is kept short. Returns -EAGAIN, unless the thread is interrupted. */
static long block_apart_from_kicks(struct io_call *call)
{
	struct thread *self = call->waiter.thread;
	struct pollfd file = { io_call_fd(call), POLLIN, 0 };
	struct timespec span = { 0, TRUSTED_WAIT };

	readiness_set_busy(&call->waiter, false);
	long result = pool_syscall(self, SYS_ppoll, (long[6]){ (long)&file, 1, (long)&span });

	readiness_set_busy(&call->waiter, true);
	if (thread_interrupted(self) || thread_cancelled(self))
		return -ERESTARTSYS;
	if (result < 0) /* if no worker could be had, the monitor may want the carrier back */
		thread_suspend(self, STEP_YIELD);
	return -EAGAIN;
}

/* Only weft knows the overruns of a timer on a thread's clock. */
static void complete_overruns(struct thread *self, long length)
{
	struct signal_info info;

	for (long i = 0; i < length / RECORD_BYTES; i++) {
		if (!signalfd_load_record(self, i, &info) || info.code != SI_TIMER)
			continue;
		timer_note_delivery(&info, true);
		signalfd_store_record(self, i, &info);
	}
}

static long read_shown_mask(void *data)
{
	const struct shown_fd *shown = data;

	return (long)signalfd_shown_mask(shown->folder, shown->fd);
}

/* The blocked signals that the file is for, if it is a signalfd. Without /proc each is tried, but
 * for those that act as they are sent. */
static sigbits learn_mask(struct io_call *call)
{
	sigbits known = LOAD(&signalfd_signals, relaxed) & signal_mask(call->waiter.thread),
		mask = 0;
	struct shown_fd shown = descriptor_show(io_call_fd(call));

	if (descriptor_has_name(shown.fd, "") > 0)
		return keeper_run(read_shown_mask, &shown) & known;
	for (known &= ~(STOP_SIGNALS | SIGBIT(SIGCONT)); known; known &= known - 1)
		if (is_ready_with(call, known & -known) && !is_ready_with(call, 0))
			mask |= known & -known;
	return mask;
}

/* At a full table a closed file lives on only in the blocking call, and so is gone once news has
 * ended that. But all there is to a signalfd is its mask. */
static long read_without_file(struct thread *self, sigbits mask)
{
	size_t room = room_for_records(self), done = 0;
	struct signal_info info;

	wait_begin(self, WAIT_READ, CLOCK_MONOTONIC, NEVER);
	if (signal_await(self, mask, &info, false))
		return -ERESTARTSYS;
	while (signalfd_store_record(self, done, &info) && ++done < room &&
	       signal_take(self, mask, &info))
		continue;
	return done ? (long)(done * RECORD_BYTES) : -EFAULT;
}

/* It stays listed with the descriptor through all its rounds, so that it outlives a close. */
long signalfd_read(struct thread *self)
{
	/* Each thread has signals of its own. */
	struct io_call call = { .kind = KIND_EVENT, .direction = READING, .only_looks = true };
	/* For a table of the thread's own, which has no entries and which the poller cannot see. */
	struct descriptor unwatched = { .kind = KIND_EVENT, .poll_safety = SAFETY_UNSAFE };
	sigbits mask = 0;
	long result;

	if (!io_call_begin(&call, self, descriptor_at(INT_ARG(self, 0)) ?: &unwatched,
			   INT_ARG(self, 0)))
		return -ERESTARTNOINTR;
	for (bool again = true; again;) {
		signalfd_begin_watch(self);
		result = io_call_retry(&call, attempt_read);
		bool polls = result == ATTEMPT_IMPOSSIBLE && signalfd_sees_kicks();

		if (result == ATTEMPT_IMPOSSIBLE && io_call_fd(&call) >= 0)
			mask = learn_mask(&call);
		if (polls)
			result = block_apart_from_kicks(&call);
		else if (result == ATTEMPT_IMPOSSIBLE)
			result = io_call_block(&call, self->call, self->context.args);
		again = (signalfd_end_watch(self) && was_cut_needlessly(self, result)) ||
			(polls && result == -EAGAIN);
	}
	bool is_gone = result == -EBADF && io_call_fd(&call) < 0;

	io_call_end(&call);
	if (is_gone && mask)
		return read_without_file(self, mask);
	if (timers_in_use())
		complete_overruns(self, result);
	return result;
}
