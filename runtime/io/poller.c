#include "io/poller.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "io/fd/watching.h"
#include "io/readiness.h"
#include "sched/idle.h"

/* Few enough that the woken threads' sockets are still in the cache when they run. */
enum { EVENTS_AT_ONCE = 64, GENERATION_SHIFT = 32 };

#define TAG_KICK UINT64_MAX

static PER_ACTIVATION struct hidden epoll CACHE_ALIGNED, doorbell;
/* Stands in for the doorbell while that is given up. */
static PER_ACTIVATION _Atomic uint32_t kicked;
static PER_ACTIVATION _Atomic uint64_t rounds;
static PER_ACTIVATION _Atomic bool is_open CACHE_ALIGNED;

uint64_t poller_round(void)
{
	return LOAD(&rounds, seq_cst);
}

static long control(int operation, int fd, uint32_t events, uint64_t tag)
{
	struct epoll_event event = { events, { .u64 = tag } };
	long result = sys(SYS_epoll_ctl, hidden_hold(&epoll), operation, fd, &event);

	hidden_release(&epoll);
	return result;
}

static long open_set(void)
{
	/* Level-triggered, so that a carrier which polls in passing cannot use up a kick. */
	struct epoll_event kick = { EPOLLIN, { .u64 = TAG_KICK } };
	long bell = hidden_adopt(sys(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_NONBLOCK), &doorbell);
	long fd = bell < 0 ? bell : sys(SYS_epoll_create1, EPOLL_CLOEXEC);

	if (fd < 0)
		return fd;
	/* A carrier may wait in the set as soon as it is published, so it needs its doorbell. */
	long result = sys(SYS_epoll_ctl, fd, EPOLL_CTL_ADD, bell, &kick);

	if (!result)
		result = hidden_duplicate((int)fd, &epoll, 0);
	sys(SYS_close, fd);
	return MIN(result, 0);
}

long poller_open(void)
{
	STORE(&epoll.fd, -1, relaxed);
	STORE(&doorbell.fd, -1, relaxed);
	long result = open_set();

	if (result)
		hidden_close(&doorbell);
	STORE(&is_open, !result, release);
	return result == -EMFILE ? 0 : result;
}

bool poller_is_open(void)
{
	return LOAD(&is_open, acquire);
}

long poller_watch_locked(struct descriptor *d, int fd, uint32_t events)
{
	/* Room to write is asked for only on need: every acknowledgement would be an event. */
	uint32_t wanted = d->watched | READ_EVENTS | (events & WRITE_EVENTS);
	uint64_t tag = (uint64_t)d->generation << GENERATION_SHIFT | (uint32_t)fd;

	/* Files without an inode of their own cannot be told apart, but the kernel's set knows. */
	bool trusted = d->watched && likely(!LOAD(&numbers_change_unseen, relaxed));

	if (likely(wanted == d->watched) && trusted)
		return 0;
	if (!watching_is_safe(d))
		return -EOPNOTSUPP;
	long result = trusted ? -EEXIST : control(EPOLL_CTL_ADD, fd, wanted | EPOLLET, tag);

	if (result == -EEXIST && wanted == d->watched)
		return 0;
	if (result == -EEXIST)
		result = control(EPOLL_CTL_MOD, fd, wanted | EPOLLET, tag);
	if (!result)
		d->watched = wanted;
	return result;
}

void poller_unwatch(int fd)
{
	struct descriptor *d = descriptor_peek(fd);

	if (!d)
		return;
	lock(&d->lock);
	if (d->watched) {
		control(EPOLL_CTL_DEL, fd, 0, 0);
		d->watched = 0;
		readiness_announce_locked(d, EVERY_EVENT);
	}
	unlock(&d->lock);
}

static void kick_without_doorbell(void)
{
	STORE(&kicked, true, seq_cst);
	sys_futex_wake(&kicked);
}

static long ring_doorbell(void *unused __attribute__((unused)))
{
	const uint64_t one = 1;
	long result = sys(SYS_write, hidden_hold(&doorbell), &one, sizeof(one));

	hidden_release(&doorbell);
	if (unlikely(result < 0))
		kick_without_doorbell();
	return 0;
}

void poller_kick(void)
{
	if (likely(!kthread_self()->own_descriptors)) {
		ring_doorbell(NULL);
		return;
	}
	struct carrier *sleeper = idle_poller();

	if (sleeper)
		kthread_run_on(&sleeper->kthread, ring_doorbell, NULL);
}

void poller_close(void)
{
	STORE(&is_open, false, relaxed);
	hidden_close(&epoll);
	hidden_close(&doorbell);
	kick_without_doorbell();
	for (int fd = descriptor_next(0); fd >= 0; fd = descriptor_next(fd + 1)) {
		struct descriptor *d = descriptor_peek(fd);

		lock(&d->lock);
		if (d->watched)
			readiness_announce_locked(d, EVERY_EVENT);
		d->watched = 0;
		unlock(&d->lock);
	}
}

/* A kick may have gone one way while its carrier fell asleep the other way. */
void poller_resume(void)
{
	poller_kick();
	kick_without_doorbell();
}

static void await_kick(int64_t deadline)
{
	struct timespec until = time_to_timespec(deadline);

	sys_futex_wait(&kicked, false, deadline == NEVER ? NULL : &until);
	EXCHANGE(&kicked, false, seq_cst);
}

static void quiet_doorbell(void)
{
	uint64_t kicks;

	sys(SYS_read, hidden_hold(&doorbell), &kicks, sizeof(kicks));
	hidden_release(&doorbell);
}

static void announce(const struct epoll_event *event, uint64_t round)
{
	struct descriptor *d = descriptor_peek((int)event->data.u64);

	lock(&d->lock);
	if (d->generation == event->data.u64 >> GENERATION_SHIFT) {
		if (event->events & DISTURBING_EVENTS)
			STORE(&d->disturbed, true, relaxed);
		d->reported = event->events;
		d->reported_in = round;
		readiness_announce_locked(d, event->events);
	}
	unlock(&d->lock);
}

static long collect(struct epoll_event *events, int64_t deadline)
{
	if (unlikely(LOAD(&epoll.draining, seq_cst))) {
		sys(SYS_sched_yield);
		return 0;
	}
	int fd = hidden_hold(&epoll);
	long ready;

	if (!deadline || deadline == NEVER) {
		ready = sys(SYS_epoll_wait, fd, events, EVENTS_AT_ONCE, deadline ? -1 : 0);
	} else {
		int64_t left = deadline - clock_now();
		struct timespec span = time_to_timespec(MAX(left, 0));

		ready = sys(SYS_epoll_pwait2, fd, events, EVENTS_AT_ONCE, &span);
	}
	hidden_release(&epoll);
	if (unlikely(fd < 0) && deadline)
		await_kick(deadline);
	return ready;
}

bool poller_poll(int64_t deadline)
{
	struct epoll_event events[EVENTS_AT_ONCE];
	uint64_t round = FETCH(add, &rounds, 1, seq_cst) + 1;
	long ready = collect(events, deadline);

	for (long i = 0; i < ready; i++) {
		if (events[i].data.u64 != TAG_KICK)
			announce(&events[i], round);
		else if (deadline)
			quiet_doorbell();
	}
	return ready == EVENTS_AT_ONCE;
}
