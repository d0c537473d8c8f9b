#include "io/poller.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "io/readiness.h"
#include "io/ring.h"

/* Few enough that the woken threads' sockets are still in the cache when they run. */
enum { EVENTS_AT_ONCE = 64, GENERATION_SHIFT = 32 };

#define TAG_KICK UINT64_MAX
#define TAG_RING (UINT64_MAX - 1)

static PER_ACTIVATION struct hidden epoll CACHE_ALIGNED, doorbell;

static long control(int operation, int fd, uint32_t events, uint64_t tag)
{
	struct epoll_event event = { events, { .u64 = tag } };
	long result = sys(SYS_epoll_ctl, hidden_hold(&epoll), operation, fd, &event);

	hidden_release(&epoll);
	return result;
}

long poller_open(void)
{
	long fd = hidden_adopt(sys(SYS_epoll_create1, EPOLL_CLOEXEC), &epoll);

	if (fd >= 0)
		fd = hidden_adopt(sys(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_NONBLOCK), &doorbell);
	/* Level-triggered, so that a carrier which polls in passing cannot use up a kick. */
	return fd < 0 ? fd : control(EPOLL_CTL_ADD, (int)fd, EPOLLIN, TAG_KICK);
}

long poller_watch_ring(int fd)
{
	return control(EPOLL_CTL_ADD, fd, EPOLLIN | EPOLLET, TAG_RING);
}

long poller_watch_locked(struct descriptor *d, int fd, uint32_t events)
{
	/* Room to write is asked for only on need: every acknowledgement would be an event. */
	uint32_t wanted = d->watched | READ_EVENTS | (events & WRITE_EVENTS);
	uint64_t tag = (uint64_t)d->generation << GENERATION_SHIFT | (uint32_t)fd;

	if (likely(wanted == d->watched))
		return 0;
	long result = d->watched ? -EEXIST : control(EPOLL_CTL_ADD, fd, wanted | EPOLLET, tag);

	if (result == -EEXIST)
		result = control(EPOLL_CTL_MOD, fd, wanted | EPOLLET, tag);
	if (!result)
		d->watched = wanted;
	return result;
}

void poller_kick(void)
{
	const uint64_t one = 1;

	sys(SYS_write, hidden_hold(&doorbell), &one, sizeof(one));
	hidden_release(&doorbell);
}

static void quiet_doorbell(void)
{
	uint64_t kicks;

	sys(SYS_read, hidden_hold(&doorbell), &kicks, sizeof(kicks));
	hidden_release(&doorbell);
}

static void announce(const struct epoll_event *event)
{
	struct descriptor *d = descriptor_peek((int)event->data.u64);

	lock(&d->lock);
	if (d->generation == event->data.u64 >> GENERATION_SHIFT) {
		if (event->events & DISTURBING_EVENTS)
			STORE(&d->disturbed, true, relaxed);
		readiness_announce_locked(d, event->events);
	}
	unlock(&d->lock);
}

static long collect(struct epoll_event *events, int64_t deadline)
{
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
	return ready;
}

bool poller_poll(int64_t deadline)
{
	struct epoll_event events[EVENTS_AT_ONCE];
	long ready = collect(events, deadline);

	for (long i = 0; i < ready; i++) {
		if (events[i].data.u64 == TAG_RING)
			ring_reap();
		else if (events[i].data.u64 != TAG_KICK)
			announce(&events[i]);
		else if (deadline)
			quiet_doorbell();
	}
	return ready == EVENTS_AT_ONCE;
}
