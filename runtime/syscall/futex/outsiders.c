#include "syscall/futex/outsiders.h"

#include "syscall/call/call.h"
#include "syscall/futex/futex.h"
#include "syscall/signal/signals.h"

PER_ACTIVATION _Atomic uint64_t futex_watch CACHE_ALIGNED;
PER_ACTIVATION _Atomic unsigned futex_waits_lack_kthreads;
PER_ACTIVATION _Atomic bool futex_kernel_has_requeued;

void futex_note_crossing(void)
{
	if (!(LOAD(&futex_watch, seq_cst) & FUTEX_WORDS_CROSS))
		FETCH(or, &futex_watch, FUTEX_WORDS_CROSS, seq_cst);
}

long futex_wait_in_kernel(struct thread *self, long number, const long args[6])
{
	FETCH(add, &futex_watch, FUTEX_KERNEL_WAIT, seq_cst);
	long result = pool_make_call(self, &(struct pool_call){ .number = number, .args = args });

	if (result == POOL_DECLINED) {
		unsigned lacks = !thread_has_kthread(self);

		FETCH(add, &futex_waits_lack_kthreads, lacks, relaxed);
		result = thread_syscall(self, number, args);
		FETCH(sub, &futex_waits_lack_kthreads, lacks, relaxed);
	}
	FETCH(sub, &futex_watch, FUTEX_KERNEL_WAIT, seq_cst);
	return result;
}

/* The process that wakes it may have sent a signal first. */
long futex_call_on_pool(struct thread *self)
{
	bool has_span = self->call == SYS_futex && ARG(self, 3) &&
			(INT_ARG(self, 1) & FUTEX_CMD_MASK) == FUTEX_WAIT;

	return signals_catch_up(has_span ? call_fragile(self) : call_on_pool(self));
}

void futex_begin_move(struct thread *self)
{
	FETCH(or, &self->futex.moves, MOVE_BEGUN, seq_cst);
}

void futex_end_move(struct thread *self)
{
	STORE(&self->futex.moves, 0, seq_cst);
}

static long wait_at_moved_word(struct thread *self)
{
	const int64_t deadline = self->wait.deadline;
	const struct timespec until = time_to_timespec(deadline);
	const long args[6] = {
		(long)LOAD(&self->futex.moved_to, relaxed),
		FUTEX_WAIT_BITSET | (futex_waits_shared(self) ? 0 : FUTEX_PRIVATE_FLAG) |
			(self->wait.clock == CLOCK_REALTIME ? FUTEX_CLOCK_REALTIME : 0),
		futex_expected(self),
		deadline == NEVER ? 0 : (long)&until,
		0,
		self->futex.bitset,
	};
	long result;

	/* With no worker it waits on the carrier, which the monitor may want for another thread. */
	while ((result = futex_wait_in_kernel(self, SYS_futex, args)) == -ERESTARTNOINTR &&
	       !thread_interrupted(self) && !thread_cancelled(self))
		thread_suspend(self, STEP_YIELD);
	self->wait.deadline = deadline;
	futex_end_move(self);
	signals_precede_wake(self);
	return result == -EINTR || result <= -ERESTARTSYS ? futex_interruption(self) : result;
}

/* It never shows in the table, where a count would find it before a wake from outside could. */
OUT_OF_LINE long futex_wait_outside(struct thread *self, uint32_t *word, uint32_t bitset)
{
	long value = user_load32(word);

	if (value != futex_expected(self))
		return value < 0 ? value : -EAGAIN;
	self->futex.bitset = bitset;
	self->futex.kind = FUTEX_KIND_PLAIN;
	STORE(&self->futex.moved_to, word, relaxed);
	futex_begin_move(self);
	return thread_call_blocking(self, wait_at_moved_word);
}

static long move_to_kernel(struct thread *self)
{
	futex_begin_move(self);
	uint32_t *word = futex_withdraw(&self->futex);

	if (!word) {
		futex_end_move(self);
		return 0;
	}
	STORE(&self->futex.moved_to, word, relaxed);
	long result = wait_at_moved_word(self);

	/* It had begun to wait, so a word that has changed since is as good as a wake. */
	return result == -EAGAIN || result == -EFAULT ? 0 : result;
}

long futex_wait_watchfully(struct thread *self)
{
	for (uint32_t *word; (word = LOAD(&self->futex.word, acquire));) {
		/* It may have been requeued to shared memory. */
		if (futex_has_outsider() || (futex_waits_shared(self) && mapping_is_shared(word)))
			return move_to_kernel(self);
		long over = wait_park(self);

		if (over)
			return futex_end_wait(self, over);
	}
	return 0;
}
