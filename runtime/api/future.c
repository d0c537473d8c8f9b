#include "api/future.h"

/* A wait for many futures. It ends with the first outcome of one kind, or with the last of all. */
struct tally {
	struct choice choice;
	_Atomic size_t unsettled;
	bool ends_on_error;
};

static bool tally_count(struct tally *tally, const weft_future *future)
{
	return !!future->error == tally->ends_on_error ||
	       FETCH(sub, &tally->unsettled, 1, acq_rel) == 1;
}

void future_settle(weft_future *future, int error)
{
	struct list claimed = { 0 };

	order_before(future);
	mutex_lock(&future->lock);
	future->error = error;
	future->settled = true;
	LIST_FOR_EACH(offer, &future->offers, struct offer, link) {
		struct choice *choice = offer->choice;

		offer_unlist(&future->offers, offer);
		if ((choice->is_tally && !tally_count((struct tally *)choice, future)) ||
		    !choice_claim(choice))
			continue;
		future_read(future, offer->value);
		order_before(offer);
		list_append(&claimed, &offer->link);
	}
	bool abandoned = future->abandoned;

	mutex_unlock(&future->lock);
	if (abandoned)
		program_free(future);
	offers_finish_all(&claimed, error);
}

void weft_future_free(weft_future *future)
{
	if (!future)
		return;
	mutex_lock(&future->lock);
	bool settled = future->settled;

	future->abandoned = true;
	mutex_unlock(&future->lock);
	if (settled)
		program_free(future);
}

int weft_future_is_settled(weft_future *future)
{
	if (!future)
		return false;
	mutex_lock(&future->lock);
	bool settled = future->settled;

	mutex_unlock(&future->lock);
	if (settled)
		order_after(future);
	return settled;
}

int weft_await(weft_future *future, void **value, int64_t deadline)
{
	if (!future)
		return -EINVAL;
	mutex_lock(&future->lock);
	if (!future->settled)
		return offer_and_wait(&future->lock, &future->offers, value, WAIT_TASK, deadline);
	mutex_unlock(&future->lock);
	return future_read(future, value);
}

/* Returns how many futures it got to: fewer than all if one has ended the wait. */
static size_t tally_list(struct tally *tally, weft_future *const *futures, struct offer *offers,
			 size_t count)
{
	for (size_t i = 0; i < count; i++) {
		weft_future *future = futures[i];

		mutex_lock(&future->lock);
		bool settled = future->settled;

		offers[i] = (struct offer){ .choice = &tally->choice };
		if (!settled)
			offer_list(&future->offers, &offers[i], &tally->choice, NULL);
		mutex_unlock(&future->lock);
		if (settled && tally_count(tally, future)) {
			if (choice_claim(&tally->choice))
				offer_finish(&offers[i], future->error);
			return i + 1;
		}
	}
	return count;
}

/* `*last` is the index of the future that ended the wait, and is left alone if none did. */
static int await_many(weft_future *const *futures, size_t count, bool ends_on_error, size_t *last,
		      int64_t deadline)
{
	for (size_t i = 0; i < count; i++)
		if (!futures || !futures[i])
			return -EINVAL;
	int result = program_prepare();
	struct offer *offers = result ? NULL : program_alloc(count * sizeof(*offers));

	if (!offers)
		return result ? result : -ENOMEM;
	struct tally tally = { { .thread = choice_thread(), .is_tally = true },
			       count,
			       ends_on_error };
	size_t listed = tally_list(&tally, futures, offers, count);

	result = choice_await(&tally.choice, WAIT_TASK, deadline);
	for (size_t i = 0; i < listed; i++)
		offer_withdraw(&futures[i]->lock, &futures[i]->offers, &offers[i]);
	for (size_t i = 0; checks_races() && tally.choice.chosen && i < listed; i++)
		weft_future_is_settled(futures[i]); /* for its ordering */
	if (tally.choice.chosen)
		*last = tally.choice.chosen - offers;
	program_free(offers);
	return result;
}

int weft_await_all(weft_future *const *futures, size_t count, int64_t deadline)
{
	size_t last;

	return count ? await_many(futures, count, true, &last, deadline) : 0;
}

int weft_await_any(weft_future *const *futures, size_t count, size_t *index, int64_t deadline)
{
	size_t last = count;
	int result = count ? await_many(futures, count, false, &last, deadline) : -EINVAL;

	if (!result && index)
		*index = last;
	return result && last < count ? futures[0]->error : result;
}

int weft_promise_new(weft_promise **promise, weft_future **future)
{
	if (!promise || !future)
		return -EINVAL;
	*future = program_alloc(sizeof(**future));
	*promise = (weft_promise *)*future;
	if (!*future)
		return -ENOMEM;
	**future = (weft_future){ 0 };
	return 0;
}

void weft_promise_resolve(weft_promise *promise, void *value)
{
	weft_future *future = (weft_future *)promise;

	if (!future)
		return;
	future->value = value;
	future_settle(future, 0);
}

void weft_promise_reject(weft_promise *promise, int error)
{
	if (promise)
		future_settle((weft_future *)promise, error ? error : -ECANCELED);
}
