/* As in Go, a select holds the locks of all its cases while it looks at them and lists its offers.
 * Nothing less would let two selects meet on an unbuffered channel. */
#include "api/select.h"

#include <poll.h>

#include "api/chan.h"
#include "api/context.h"
#include "api/future.h"
#include "api/group.h"
#include "api/watch.h"

struct source {
	struct mutex *lock;
	struct list *offers;
};

static struct source source_of(const struct select_case *c)
{
	weft_chan *chan = c->object;
	weft_future *future = c->object;
	weft_context *context = c->object;
	weft_waitgroup *waitgroup = c->object;
	struct watch *watch = c->object;

	switch (c->kind) {
	case CASE_SEND:
		return (struct source){ &chan->lock, &chan->senders };
	case CASE_RECV:
		return (struct source){ &chan->lock, &chan->receivers };
	case CASE_AWAIT:
		return (struct source){ &future->lock, &future->offers };
	case CASE_CANCELLED:
		return (struct source){ &context->lock, &context->offers };
	case CASE_ZERO:
		return (struct source){ &waitgroup->lock, &waitgroup->offers };
	default:
		return (struct source){ &watch->lock,
					c->events == POLLIN ? &watch->readers : &watch->writers };
	}
}

static bool try_locked(struct select_case *c, struct offer **partner)
{
	ASSERT_MUTEX_HELD(source_of(c).lock);
	weft_future *future = c->object;

	switch (c->kind) {
	case CASE_SEND:
		return (c->result = chan_send_locked(c->object, c->value, partner)) != -EAGAIN;
	case CASE_RECV:
		return (c->result = chan_recv_locked(c->object, c->value, partner)) != -EAGAIN;
	case CASE_AWAIT:
		if (future->settled)
			c->result = future_read(future, c->value);
		return future->settled;
	case CASE_CANCELLED:
		return (c->result = weft_context_cause(c->object)) != 0;
	case CASE_ZERO:
		return waitgroup_is_zero_locked(c->object, &c->result);
	default:
		return (c->result = watch_probe(c->fd, c->events)) != -EAGAIN;
	}
}

/* SplitMix64, on a sequence that starts elsewhere for each thread. */
static uint32_t random_below(uint32_t bound)
{
	static THREAD_LOCAL uint64_t state;
	uint64_t bits = (state += 0x9e3779b97f4a7c15) + (uintptr_t)&state;

	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
	return (bits >> 32) * bound >> 32;
}

/* The cases that can become ready: in random order, and in the order of their locks. */
struct plan {
	struct select_case *cases;
	size_t count;
	uint16_t *shuffled, *sorted;
};

static void make_plan(struct plan *plan, size_t all)
{
	const struct select_case *cases = plan->cases;
	uint16_t *sorted = plan->sorted;

	for (size_t i = 0; i < all; i++) {
		if (cases[i].kind == CASE_NEVER)
			continue;
		size_t last = plan->count++, other = random_below(last + 1);

		plan->shuffled[last] = other == last ? i : plan->shuffled[other];
		plan->shuffled[other] = sorted[last] = i;
	}
	/* Shell sort. Each lock lies within its object. */
	for (size_t gap = plan->count; gap > 1;) {
		gap = gap / 3 + 1;
		for (size_t i = gap, j; i < plan->count; i++) {
			uint16_t moved = sorted[i];

			for (j = i; j >= gap && cases[sorted[j - gap]].object > cases[moved].object;
			     j -= gap)
				sorted[j] = sorted[j - gap];
			sorted[j] = moved;
		}
	}
}

static inline void for_each_lock(const struct plan *plan, void (*act)(struct mutex *))
{
	for (size_t i = 0; i < plan->count; i++) {
		const struct select_case *c = &plan->cases[plan->sorted[i]];

		if (!i || c->object != plan->cases[plan->sorted[i - 1]].object)
			act(source_of(c).lock);
	}
}

static void list_offers(const struct plan *plan, struct choice *choice)
{
	for (size_t i = 0; i < plan->count; i++) {
		struct select_case *c = &plan->cases[plan->shuffled[i]];

		offer_list(source_of(c).offers, &c->offer, choice, c->value);
	}
}

static void release_descriptors(const struct select_case *cases, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (cases[i].kind == CASE_DESCRIPTOR)
			watch_release();
}

static int prepare(struct select_case *cases, size_t count)
{
	if (count > WEFT_SELECT_MAX || (count && !cases))
		return -EINVAL;
	for (size_t i = 0; i < count; i++) {
		struct select_case *c = &cases[i];
		int error = 0;

		if (c->kind > CASE_DESCRIPTOR ||
		    (c->kind == CASE_SEND && !c->value && ((weft_chan *)c->object)->element_size))
			error = -EINVAL;
		else if (c->kind == CASE_DESCRIPTOR)
			error = watch_hold(c);
		if (error) {
			release_descriptors(cases, i);
			return error;
		}
	}
	return 0;
}

/* Most awaits of a coroutine have one case, which needs no plan. */
HOT_PATH static int begin_one(struct select_case *c, struct choice *choice, int64_t deadline)
{
	struct source source = source_of(c);
	struct offer *partner = NULL;
	int result = deadline <= WEFT_NO_WAIT ? -ETIMEDOUT : SELECT_LISTED;

	mutex_lock(source.lock);
	if (try_locked(c, &partner))
		result = 0;
	else if (result == SELECT_LISTED)
		offer_list(source.offers, &c->offer, choice, c->value);
	mutex_unlock(source.lock);
	offer_finish(partner, 0);
	return result;
}

OUT_OF_LINE static int begin_many(struct select_case *cases, size_t count, struct choice *choice,
				  int64_t deadline)
{
	uint16_t shuffled[count + 1], sorted[count + 1];
	struct plan plan = { cases, 0, shuffled, sorted };
	struct offer *partner = NULL;
	int result = deadline <= WEFT_NO_WAIT ? -ETIMEDOUT : SELECT_LISTED;

	make_plan(&plan, count);
	for_each_lock(&plan, mutex_lock);
	for (size_t i = 0; i < plan.count; i++) {
		if (try_locked(&cases[shuffled[i]], &partner)) {
			result = shuffled[i];
			break;
		}
	}
	if (result == SELECT_LISTED)
		list_offers(&plan, choice);
	for_each_lock(&plan, mutex_unlock);
	offer_finish(partner, 0);
	return result;
}

int select_begin(struct select_case *cases, size_t count, struct choice *choice, int64_t deadline)
{
	int result = prepare(cases, count);

	if (result)
		return result;
	if (count == 1 && cases->kind != CASE_NEVER)
		result = begin_one(cases, choice, deadline);
	else
		result = begin_many(cases, count, choice, deadline);
	if (result != SELECT_LISTED)
		release_descriptors(cases, count);
	for (size_t i = 0; result == SELECT_LISTED && i < count; i++)
		if (cases[i].kind == CASE_DESCRIPTOR)
			watch_arm(cases[i].object);
	return result;
}

int select_end(struct select_case *cases, size_t count, struct choice *choice, int result)
{
	for (size_t i = 0; i < count; i++) {
		struct select_case *c = &cases[i];

		if (c->kind == CASE_NEVER)
			continue;
		struct source source = source_of(c);

		offer_withdraw(source.lock, source.offers, &c->offer);
		if (choice->chosen == &c->offer) {
			if (c->kind == CASE_CANCELLED || c->kind == CASE_ZERO)
				order_after(c->object);
			c->result = choice->result;
			result = (int)i;
		}
	}
	release_descriptors(cases, count);
	return result;
}

int weft_select(struct weft_case *public_cases, size_t count, int64_t deadline)
{
	struct select_case *cases = (struct select_case *)public_cases;
	struct choice choice = { 0 };

	if (deadline > WEFT_NO_WAIT) {
		int error = program_prepare();

		if (error)
			return error;
		choice.thread = choice_thread();
	}
	int result = select_begin(cases, count, &choice, deadline);

	if (result != SELECT_LISTED)
		return result;
	return select_end(cases, count, &choice, choice_await(&choice, WAIT_SELECT, deadline));
}

_Static_assert(offsetof(struct select_case, object) == offsetof(struct weft_case, reserved[0]) &&
		       offsetof(struct select_case, value) ==
			       offsetof(struct weft_case, reserved[1]),
	       "make_case() fills these in");

/* Word by word: without vectors, clearing the whole takes a slow string instruction. */
static struct weft_case make_case(enum case_kind kind, void *object, void *value)
{
	struct weft_case made;
	void **words = made.reserved;

	made.result = 0;
	made.reserved_kind = (int)(object ? kind : CASE_NEVER);
	words[0] = object;
	words[1] = value;
	words[2] = words[3] = words[4] = words[5] = words[6] = NULL;
	return made;
}

static struct weft_case make_descriptor_case(int fd, short events)
{
	struct weft_case made = { 0 };

	if (fd >= 0)
		*(struct select_case *)&made =
			(struct select_case){ .kind = CASE_DESCRIPTOR, .fd = fd, .events = events };
	return made;
}

struct weft_case weft_case_send(weft_chan *chan, const void *value)
{
	return make_case(CASE_SEND, chan, (void *)value);
}

struct weft_case weft_case_recv(weft_chan *chan, void *value)
{
	return make_case(CASE_RECV, chan, value);
}

struct weft_case weft_case_await(weft_future *future, void **value)
{
	return make_case(CASE_AWAIT, future, value);
}

struct weft_case weft_case_acquire(weft_sem *sem)
{
	return make_case(CASE_RECV, sem, NULL);
}

struct weft_case weft_case_group(weft_group *group)
{
	return make_case(CASE_ZERO, group ? &group->unfinished : NULL, NULL);
}

struct weft_case weft_case_waitgroup(weft_waitgroup *waitgroup)
{
	return make_case(CASE_ZERO, waitgroup, NULL);
}

struct weft_case weft_case_cancelled(weft_context *context)
{
	return make_case(CASE_CANCELLED, context, NULL);
}

struct weft_case weft_case_readable(int fd)
{
	return make_descriptor_case(fd, POLLIN);
}

struct weft_case weft_case_writable(int fd)
{
	return make_descriptor_case(fd, POLLOUT);
}
