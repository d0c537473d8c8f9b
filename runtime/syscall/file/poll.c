#include "syscall/file/poll.h"

#include <poll.h>

#include "base/memory.h"
#include "io/fd/hidden.h"
#include "io/poller.h"
#include "io/readiness.h"
#include "syscall/file/calls.h"
#include "syscall/signal/signals.h"
#include "syscall/timeout.h"

enum { ENTRIES_AT_ONCE = 64 };

#define BLIND_SPAN MILLISECOND

long polling_reserve(struct polling *p, size_t capacity)
{
	p->capacity = capacity;
	p->watches =
		capacity <= FEW_WATCHES ? p->few : memory_alloc(capacity * sizeof(*p->watches));
	return p->watches ? 0 : -ENOMEM;
}

void polling_add(struct polling *p, int fd, uint32_t events)
{
	struct descriptor *d = descriptor_at(fd);

	if (p->count < p->capacity && fd >= 0)
		p->watches[p->count++] =
			(struct watch){ .descriptor = d, .fd = fd, .events = events };
}

static void release_watches(struct polling *p)
{
	for (size_t i = 0; p->joined && i < p->count; i++)
		if (p->watches[i].descriptor)
			readiness_leave(&p->watches[i].waiter);
	if (p->watches != p->few)
		memory_free(p->watches, p->capacity * sizeof(*p->watches));
}

/* Returns true if the answer is known to be that nothing is ready. */
static bool read_edges(struct polling *p)
{
	bool drained = p->count;

	for (struct watch *w = p->watches; w < p->watches + p->count; w++) {
		struct descriptor *d = p->joined && w->descriptor ?
					       LOAD(&w->waiter.descriptor, acquire) :
					       w->descriptor;

		if (d)
			readiness_read_edges(d, w->edges);
		drained = drained && d && kind_is_socket(LOAD(&d->kind, relaxed)) &&
			  !(w->events & WRITE_EVENTS) &&
			  descriptor_is_drained(d, READING, w->edges[READING]);
	}
	return drained;
}

/* Returns false if some file cannot be watched. */
static bool arm(struct polling *p)
{
	bool sighted = true;

	for (struct watch *w = p->watches; w < p->watches + p->count; w++) {
		if (!w->descriptor) {
			sighted = false;
			continue;
		}
		if (!p->joined) {
			readiness_join(&w->waiter, p->thread, w->descriptor, w->fd);
			w->waiter.exclusive = p->exclusive;
		}
		long result = readiness_arm(&w->waiter, w->events | EPOLLERR, w->edges);

		/* EPERM: a regular file, whose readiness never changes. */
		sighted &= !result || result == -EPERM;
	}
	p->joined = true;
	return sighted;
}

static bool any_fired(struct polling *p)
{
	for (size_t i = 0; i < p->count; i++)
		if (LOAD(&p->watches[i].waiter.fired, acquire))
			return true;
	return false;
}

/* Without the poller, a worker waits. The pause before that bounds the cost of a wait that the
 * kernel ends at once, as for a hang-up that select does not report. */
static long await_on_pool(struct polling *p)
{
	struct pollfd *list = memory_alloc(p->count * sizeof(*list));
	struct timespec left = deadline_remaining(p->deadline);
	const long args[6] = { (long)list, (long)p->count, p->deadline == NEVER ? 0 : (long)&left };

	if (!list)
		return 0;
	for (size_t i = 0; i < p->count; i++) {
		struct watch *w = &p->watches[i];

		list[i].fd = w->descriptor ? LOAD(&w->waiter.fd, relaxed) : w->fd;
		list[i].events = (short)w->events;
	}
	long result = pool_syscall(p->thread, SYS_ppoll, args);

	memory_free(list, p->count * sizeof(*list));
	return result == -EINTR || result == -ERESTARTNOINTR ? -EINTR : 0;
}

static long await(struct polling *p)
{
	p->round = poller_round();

	int64_t deadline = arm(p) ? p->deadline : MIN(p->deadline, clock_now() + BLIND_SPAN);

	count(COUNT_IO_WAITS);
	wait_begin(p->thread, WAIT_POLL, CLOCK_MONOTONIC, deadline);
	long over = wait_check(p->thread);

	while (!over && !any_fired(p))
		over = wait_park(p->thread);
	return over == -ETIMEDOUT && deadline != p->deadline ? await_on_pool(p) : over;
}

long poll_until_ready(struct polling *p)
{
	long result = 0, over = p->deadline ? 0 : -ETIMEDOUT;

	for (;;) {
		if (!read_edges(p) || over || p->joined)
			result = p->ask(p);
		if (result == -EINTR) /* a poke */
			continue;
		if (result || over)
			break;
		over = await(p);
	}
	release_watches(p);
	if (!result && (over == -EINTR || thread_interrupted(p->thread)))
		return -EINTR;
	return result;
}

/* Makes the kernel's answer say that hidden descriptors are not open. */
static long deny_hidden(struct pollfd *list, unsigned length, long ready)
{
	const short invalid = POLLNVAL;
	struct pollfd entry;

	for (unsigned i = 0; i < length && !USER_READ(&entry, &list[i]); i++) {
		if (descriptor_is_hidden(entry.fd)) {
			ready += !entry.revents;
			USER_WRITE(&list[i].revents, &invalid);
		}
	}
	return ready;
}

static long ask_poll(struct polling *p)
{
	struct pollfd *list = POINTER_ARG(p->thread, 0);
	struct watch *only = p->joined && ARG(p->thread, 1) == 1 && p->count ? p->watches : NULL;
	uint16_t events = 0;

	/* The poller watches for every kind of input, so what it saw meanwhile is a whole answer.
	 */
	if (only && only->descriptor && !(only->events & ~READ_EVENTS))
		events = readiness_reported_since(&only->waiter, p->round, only->events);
	if (events)
		return USER_WRITE(&list->revents, &events) ? -EFAULT : 1;
	return sys(SYS_poll, ARG(p->thread, 0), ARG(p->thread, 1), 0);
}

/* Adds as many watches as there is room for. Returns 1 if the list has a hidden number. */
static long read_poll_list(struct polling *p, const struct pollfd *list, unsigned length)
{
	struct pollfd entries[ENTRIES_AT_ONCE];

	for (unsigned at = 0; at < length; at += ENTRIES_AT_ONCE) {
		unsigned some = MIN(length - at, ENTRIES_AT_ONCE);

		if (user_copy(entries, list + at, some * sizeof(*entries)))
			return -EFAULT;
		for (unsigned i = 0; i < some; i++) {
			if (unlikely(descriptor_is_hidden(entries[i].fd)))
				return 1;
			if (p->capacity)
				polling_add(p, entries[i].fd, (uint16_t)entries[i].events);
		}
	}
	return 0;
}

static long ask_poll_to_end(struct polling *p)
{
	long result;

	do
		result = ask_poll(p);
	while (result == -EINTR); /* a poke */
	return result;
}

static long watch_poll_list(struct polling *p, struct pollfd *list, unsigned length)
{
	/* A long list is put to the kernel before memory is spent on it. */
	long ready = length > FEW_WATCHES ? ask_poll_to_end(p) : 0;
	bool answered = ready || (length > FEW_WATCHES && !p->deadline);

	if (ready < 0 || (!answered && polling_reserve(p, length)))
		return ready ? ready : -ENOMEM;
	long flaw = read_poll_list(p, list, length);

	if (likely(!flaw) && !answered)
		return poll_until_ready(p);
	release_watches(p);
	if (!flaw)
		return !ready && thread_interrupted(p->thread) ? -EINTR : ready;
	ready = ask_poll_to_end(p);
	return ready < 0 ? ready : deny_hidden(list, length, ready);
}

long call_poll(struct thread *self)
{
	struct polling p;
	bool precise = self->call == SYS_ppoll;
	long result = 0;

	memset(&p, 0, offsetof(struct polling, few));
	p.thread = self;
	p.ask = ask_poll;
	if (precise)
		result = deadline_from_timespec(POINTER_ARG(self, 2), &p.deadline);
	else
		p.deadline = deadline_from_milliseconds(INT_ARG(self, 2));
	if (precise && !result)
		result = signal_swap_mask(self, POINTER_ARG(self, 3), ARG(self, 4));
	if (result)
		return result;
	result = watch_poll_list(&p, POINTER_ARG(self, 0), ARG(self, 1));
	if (precise) {
		deadline_report_timespec(POINTER_ARG(self, 2), p.deadline);
		signal_restore_mask(self);
	}
	return result;
}

static long ask_epoll(struct polling *p)
{
	struct watch *w = p->watches;
	int fd = p->joined && w->descriptor ? LOAD(&w->waiter.fd, relaxed) : INT_ARG(p->thread, 0);

	return sys(SYS_epoll_wait, fd, ARG(p->thread, 1), ARG(p->thread, 2), 0);
}

long call_epoll_ctl(struct thread *self)
{
	long result = call_directly(self);
	uint32_t events = 0;

	if (!result && INT_ARG(self, 1) == EPOLL_CTL_ADD && !USER_READ(&events, ARG(self, 3)) &&
	    events & EPOLLEXCLUSIVE && descriptor_at(INT_ARG(self, 0)))
		STORE(&descriptor_at(INT_ARG(self, 0))->has_exclusive_items, true, relaxed);
	return result;
}

/* An exclusive event stops at the first set with a thread asleep in it, so a worker must be. */
static long await_exclusive_items(struct polling *p)
{
	struct thread *self = p->thread;
	struct timespec left = deadline_remaining(p->deadline);
	const long args[6] = { ARG(self, 0), ARG(self, 1), ARG(self, 2),
			       p->deadline == NEVER ? 0 : (long)&left };
	long result = ask_epoll(p);

	if (!result)
		result = pool_syscall(self, SYS_epoll_pwait2, args);
	return result == -ERESTARTNOINTR ? -EINTR : result;
}

static long await_epoll(struct polling *p)
{
	struct descriptor *d = descriptor_peek(INT_ARG(p->thread, 0));

	if (d && unlikely(LOAD(&d->has_exclusive_items, relaxed)))
		return await_exclusive_items(p);
	polling_reserve(p, 1);
	polling_add(p, INT_ARG(p->thread, 0), EPOLLIN);
	return poll_until_ready(p);
}

long call_epoll_wait(struct thread *self)
{
	struct polling p;
	long result = 0;

	memset(&p, 0, offsetof(struct polling, few));
	p.thread = self;
	p.ask = ask_epoll;
	p.exclusive = true;
	if (self->call == SYS_epoll_pwait2)
		result = deadline_from_timespec(POINTER_ARG(self, 3), &p.deadline);
	else
		p.deadline = deadline_from_milliseconds(INT_ARG(self, 3));
	if (self->call != SYS_epoll_wait && !result)
		result = signal_swap_mask(self, POINTER_ARG(self, 4), ARG(self, 5));
	if (result)
		return result;
	result = p.deadline ? await_epoll(&p) : ask_epoll(&p);
	signal_restore_mask(self);
	return result;
}
