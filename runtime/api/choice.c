#include "api/choice.h"

#include "api/context.h"
#include "api/coro.h"
#include "sched/wait.h"
#include "syscall/call/private_call.h"

/* The look at `finished` belongs in here: just before it, a signal handler that waits could use up
 * the wake. A signal only ends the park, and its handler runs on the way out. */
static long call_park(struct thread *self)
{
	struct choice *choice = (struct choice *)self->context.args[1];
	unsigned reason = self->context.args[2];
	int64_t deadline = self->context.args[3];

	if (LOAD(&choice->finished, relaxed))
		return 0;
	if (unlikely(LOAD(&self->wait.cancelled, acquire)) && !(reason & UNCANCELLABLE))
		return -ECANCELED;
	wait_begin(self, reason & ~UNCANCELLABLE, CLOCK_MONOTONIC, deadline);
	if (deadline != NEVER && wait_check_deadline(self))
		return -ETIMEDOUT;
	self->context.result = 0;
	return step_then(self, STEP_PARK, NULL);
}

static int sleep_in_kernel(struct choice *choice, int64_t deadline)
{
	for (;;) {
		uint32_t word = LOAD(&choice->word, acquire);

		if (LOAD(&choice->finished, acquire))
			return choice->result;
		if (deadline <= clock_now()) {
			if (choice_claim(choice))
				return -ETIMEDOUT;
			deadline = NEVER; /* somebody is handing over a value */
		}
		/* With a deadline, however far, a signal ends the sleep in spite of SA_RESTART. */
		struct timespec until = time_to_timespec(deadline);

		if (sys_futex_wait(&choice->word, word, &until) == -EINTR)
			checkers_run_handlers();
	}
}

/* A kernel thread has no flag for its context to set, so it makes an offer to that too. */
static __attribute__((noinline)) int await_in_kernel(struct choice *choice, unsigned reason,
						     int64_t deadline)
{
	weft_context *context = reason & UNCANCELLABLE ? NULL : weft_context_current();
	struct offer on_cancel;

	if (!context)
		return sleep_in_kernel(choice, deadline);
	context_heed(context, &on_cancel, choice);
	int result = sleep_in_kernel(choice, deadline);

	return context_stop_heeding(context, &on_cancel) ? -ECANCELED : result;
}

int choice_await(struct choice *choice, unsigned reason, int64_t deadline)
{
	if (unlikely(choice->thread == KERNEL_THREAD))
		return await_in_kernel(choice, reason, deadline);
	/* Acquire pairs with the release in choice_finish(). */
	while (!LOAD(&choice->finished, acquire)) {
		int over = (int)private_call(call_park, (long)choice, reason, deadline);

		if (likely(!over))
			continue;
		if (choice_claim(choice))
			return over;
		/* Somebody is handing over a value, which must not be lost. */
		reason |= UNCANCELLABLE;
		deadline = NEVER;
	}
	return choice->result;
}

void choice_finish(struct choice *choice, struct offer *chosen, int result)
{
	struct thread *t = choice->thread;

	choice->chosen = chosen;
	choice->result = result;
	if (!t) {
		coro_finish_wait(choice);
		return;
	}
	STORE(&choice->finished, true, release);
	if (likely(t != KERNEL_THREAD))
		program_wake(t);
	else /* if the memory is another futex by now, its waiter has to allow for this */
		sys_futex_wake(&choice->word);
}

void offers_claim_all(struct list *list, struct list *claimed)
{
	for (struct offer *offer; (offer = offers_claim_first(list));)
		list_append(claimed, &offer->link);
}

void offers_finish_all(struct list *claimed, int result)
{
	LIST_FOR_EACH(offer, claimed, struct offer, link)
		offer_finish(offer, result);
}

void offer_withdraw(struct mutex *lock, struct list *list, struct offer *offer)
{
	if (offer->choice->chosen == offer) {
		order_after(offer);
		return;
	}
	mutex_lock(lock);
	if (offer->link.previous)
		offer_unlist(list, offer);
	mutex_unlock(lock);
}

int offer_and_wait(struct mutex *lock, struct list *list, void *value, unsigned reason,
		   int64_t deadline)
{
	int result = deadline <= WEFT_NO_WAIT ? -ETIMEDOUT : program_prepare();

	if (unlikely(result)) {
		mutex_unlock(lock);
		return result;
	}
	struct choice choice = { .thread = choice_thread() };
	struct offer offer;

	offer_list(list, &offer, &choice, value);
	mutex_unlock(lock);
	result = choice_await(&choice, reason, deadline);
	offer_withdraw(lock, list, &offer);
	return result;
}

int weft_sleep_until(int64_t deadline)
{
	int result = program_prepare();

	if (result)
		return result;
	struct choice choice = { .thread = choice_thread() };

	result = choice_await(&choice, WAIT_SLEEP, deadline);
	return result == -ETIMEDOUT ? 0 : result;
}

int weft_sleep(int64_t span)
{
	return weft_sleep_until(weft_after(span));
}
