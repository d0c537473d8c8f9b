#include "io/poller.h"

#include <sys/epoll.h>

#include "base/clock.h"
#include "io/poll_safety.h"
#include "sched/poll_set.h"

/* Few enough that the woken threads' sockets are still in the cache when they run. */
enum { EVENTS_AT_ONCE = 64, GENERATION_SHIFT = 32, SET_SHIFT = 56 };

static PER_ACTIVATION struct {
	struct hidden epoll;
	_Atomic uint64_t round; /* made odd by whoever asks for it, and even by the next poll */
} CACHE_ALIGNED sets[MOST_POLL_SETS];

static PER_ACTIVATION _Atomic bool is_open CACHE_ALIGNED;

static uint64_t round_of(unsigned set, bool odd)
{
	uint64_t round = LOAD(&sets[set].round, seq_cst);

	while (round % 2 != odd)
		if (CAS(&sets[set].round, &round, round + 1))
			round++;
	return (uint64_t)set << SET_SHIFT | round;
}

uint64_t poller_round(const struct descriptor *d)
{
	return d ? round_of(d->poll_set, true) : (uint64_t)MOST_POLL_SETS << SET_SHIFT;
}

static long control(unsigned set, int operation, const struct descriptor *d, int fd,
		    uint32_t events)
{
	struct epoll_event event = { events | EPOLLET,
				     { .u64 = (uint64_t)d->generation << GENERATION_SHIFT |
					      (uint32_t)fd } };
	long result = sys(SYS_epoll_ctl, hidden_hold(&sets[set].epoll), operation, fd, &event);

	hidden_release(&sets[set].epoll);
	return result;
}

long poller_open(void)
{
	long result = 0;

	for (unsigned i = 0; i < poll_set_count; i++) {
		STORE(&sets[i].epoll.fd, -1, relaxed);
		if (result >= 0)
			result = hidden_create_epoll(&sets[i].epoll);
	}
	if (result < 0)
		poller_close();
	STORE(&is_open, result >= 0, release);
	poll_sets_ring(); /* it may be asleep without the set */
	return result == -EMFILE ? 0 : MIN(result, 0);
}

bool poller_is_open(void)
{
	return LOAD(&is_open, acquire);
}

long poller_watch_locked(struct descriptor *d, int fd, uint32_t events, unsigned set)
{
	ASSERT_LOCKED(&d->lock);
	/* Writability is asked for only on need: every acknowledgement would be an event. */
	uint32_t wanted = d->watched | READ_EVENTS | (events & WRITE_EVENTS);
	/* Files without an inode of their own cannot be told apart, but the kernel's set knows. */
	bool trusted = d->watched && likely(!LOAD(&fds_change_unseen, relaxed));

	if (likely(wanted == d->watched) && trusted)
		return 0;
	if (!poll_is_safe(d))
		return -EOPNOTSUPP;
	if (!d->watched)
		d->poll_set = set;
	long result = trusted ? -EEXIST : control(d->poll_set, EPOLL_CTL_ADD, d, fd, wanted);

	if (result == -EEXIST && wanted == d->watched)
		return 0;
	if (result == -EEXIST)
		result = control(d->poll_set, EPOLL_CTL_MOD, d, fd, wanted);
	if (!result)
		d->watched = wanted;
	return result;
}

/* Its events would otherwise go on passing through another node's carriers. It follows a thread
 * that has moved at once, but not each of several that take turns. */
static void follow_waiter_locked(struct descriptor *d, int fd, const struct thread *t)
{
	ASSERT_LOCKED(&d->lock);
	enum { ENOUGH_STRAYS = 4 };
	unsigned set = t->place.home->poll_set;
	bool is_same = d->last_waiter == (uint16_t)t->number;

	d->last_waiter = (uint16_t)t->number;
	d->strays = d->poll_set == set || d->waiters.first->next ? 0 : d->strays + 1;
	if (likely(d->strays < (is_same ? 1 : ENOUGH_STRAYS)))
		return;
	long result = control(set, EPOLL_CTL_ADD, d, fd, d->watched);

	d->strays = 0;
	if (result == -EEXIST ? control(set, EPOLL_CTL_MOD, d, fd, d->watched) : result)
		return;
	control(d->poll_set, EPOLL_CTL_DEL, d, fd, 0);
	d->poll_set = set;
}

long poller_arm(struct io_waiter *w, uint32_t events, const uint32_t edges[2])
{
	struct descriptor *d = readiness_lock(w);
	struct node *home = w->thread->place.home;
	struct carrier *c = carrier_self();
	int fd = LOAD(&w->fd, relaxed);
	long result = readiness_is_evicted(w) ? -EBADF :
						poller_watch_locked(d, fd, events, home->poll_set);

	if (!result && poll_set_count > 1)
		follow_waiter_locked(d, fd, w->thread);
	bool may_return = c && c->node == home && LOAD(&home->carrier_count, relaxed) > 1;
	uint16_t waited_at = may_return ? c->rank + 1 : 0;

	if (w->thread->place.waited_at != waited_at) /* a poll comes here for each of its files */
		w->thread->place.waited_at = waited_at;
	readiness_arm_locked(w, events, edges);
	descriptor_unlock(d);
	return result;
}

void poller_unwatch_locked(struct descriptor *d, int fd)
{
	ASSERT_LOCKED(&d->lock);
	control(d->poll_set, EPOLL_CTL_DEL, d, fd, 0);
	d->watched = 0;
	readiness_announce_locked(d, EVERY_EVENT);
}

void poller_unwatch(int fd)
{
	struct descriptor *d = descriptor_peek(fd);

	if (!d)
		return;
	descriptor_lock(d);
	if (d->watched)
		poller_unwatch_locked(d, fd);
	descriptor_unlock(d);
}

void poller_close(void)
{
	STORE(&is_open, false, relaxed);
	for (unsigned i = 0; i < poll_set_count; i++)
		hidden_close(&sets[i].epoll);
	for (int fd = descriptor_next(0); fd >= 0; fd = descriptor_next(fd + 1)) {
		struct descriptor *d = descriptor_peek(fd);

		descriptor_lock(d);
		if (d->watched)
			readiness_announce_locked(d, EVERY_EVENT);
		d->watched = 0;
		descriptor_unlock(d);
	}
}

static void announce(const struct epoll_event *event, uint64_t round)
{
	struct descriptor *d = descriptor_peek((int)event->data.u64);

	descriptor_lock(d);
	if (d->generation == event->data.u64 >> GENERATION_SHIFT) {
		if (event->events & DISTURBING_EVENTS)
			STORE(&d->disturbed, true, relaxed);
		STORE(&d->reported, event->events, relaxed);
		d->reported_in = round;
		readiness_announce_locked(d, event->events);
	}
	descriptor_unlock(d);
}

/* A seccomp filter may forbid the kick that ends this early, or the newer of the two calls. */
static long await_events(int fd, struct epoll_event *events, int64_t deadline)
{
	if (unlikely(LOAD(&kicks_may_fail, seq_cst)))
		deadline = MIN(deadline, clock_now() + MILLISECOND);
	int64_t left = MAX(deadline - clock_now(), 0);
	struct timespec span = time_to_timespec(left);
	long args[6] = { fd, (long)events, EVENTS_AT_ONCE, deadline == NEVER ? 0 : (long)&span };
	long ready = kthread_sleep_in_call(kthread_self(), SYS_epoll_pwait2, args);

	if (likely(ready >= 0 || ready == -EINTR || ready <= -ERESTARTSYS))
		return ready;
	args[3] = MIN(left / MILLISECOND + 1, INT32_MAX);
	return kthread_sleep_in_call(kthread_self(), SYS_epoll_pwait, args);
}

static long collect(struct hidden *epoll, struct epoll_event *events, int64_t deadline)
{
	if (unlikely(LOAD(&epoll->draining, seq_cst))) {
		sys(SYS_sched_yield);
		return 0;
	}
	int fd = hidden_hold(epoll);
	long ready = 0;

	if (!deadline) {
		ready = sys_epoll_wait(fd, events, EVENTS_AT_ONCE, 0);
	} else if (likely(fd >= 0)) {
		ready = await_events(fd, events, deadline);
	}
	hidden_release(epoll);
	if (unlikely(fd < 0) && deadline)
		kthread_sleep(kthread_self(), deadline);
	return ready;
}

/* A waiter lies on its thread's fiber, which is a page that nothing has touched since it parked. */
static void prefetch_waiters(const struct epoll_event *events, long count)
{
	for (long i = 0; i < count; i++)
		prefetch_lines((uintptr_t)descriptor_peek((int)events[i].data.u64), 0,
			       sizeof(struct descriptor) / CACHE_LINE);
	for (long i = 0; i < count; i++) {
		struct descriptor *d = descriptor_peek((int)events[i].data.u64);

		prefetch_lines((uintptr_t)LOAD((struct link * _Atomic *)&d->waiters.first, relaxed),
			       0, 2);
	}
}

bool poller_poll(unsigned set, int64_t deadline)
{
	struct epoll_event events[EVENTS_AT_ONCE];
	uint64_t round = round_of(set, false);
	long ready = collect(&sets[set].epoll, events, deadline);

	if (ready > 1)
		prefetch_waiters(events, ready);
	for (long i = 0; i < ready; i++)
		announce(&events[i], round);
	return ready == EVENTS_AT_ONCE;
}
