/* poll.c - poll, select and epoll_wait. The kernel gives every answer, asked with no timeout; the
 * runtime only knows when to ask again. */
#include <poll.h>

#include "base/memory.h"
#include "io/hidden.h"
#include "io/readiness.h"
#include "syscall/calls.h"
#include "syscall/signals.h"
#include "syscall/timeout.h"

enum { FEW_WATCHES = 8, SETS = 3, FEW_SET_WORDS = 16 };

/* Stands in for the poller where that cannot watch a file. */
#define BLIND_SPAN MILLISECOND

struct watch {
	struct io_waiter waiter;
	struct descriptor *descriptor;
	int fd;
	uint32_t events, edges[2];
};

struct polling {
	struct thread *thread;
	long (*ask)(struct polling *polling);
	int64_t deadline;
	bool exclusive;
	bool joined;
	size_t count, capacity;
	struct watch *watches;
	struct watch few[FEW_WATCHES];
};

static long reserve_watches(struct polling *p, size_t capacity)
{
	p->capacity = capacity;
	p->watches =
		capacity <= FEW_WATCHES ? p->few : memory_alloc(capacity * sizeof(*p->watches));
	return p->watches ? 0 : -ENOMEM;
}

static void add_watch(struct polling *p, int fd, uint32_t events)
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

static long await(struct polling *p)
{
	int64_t deadline = arm(p) ? p->deadline : MIN(p->deadline, clock_now() + BLIND_SPAN);

	count(COUNT_IO_WAITS);
	wait_begin(p->thread, WAIT_POLL, CLOCK_MONOTONIC, deadline);
	long over = wait_check(p->thread);

	while (!over && !any_fired(p))
		over = wait_park(p->thread);
	return over == -ETIMEDOUT && deadline != p->deadline ? 0 : over;
}

/* Returns the kernel's answer, 0 at the deadline, or -EINTR. */
static long poll_until_ready(struct polling *p)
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

static long ask_poll(struct polling *p)
{
	return sys(SYS_poll, ARG(p->thread, 0), ARG(p->thread, 1), 0);
}

static long watch_poll_list(struct polling *p, const struct pollfd *list, unsigned length)
{
	/* A long list is checked by the kernel before memory is spent on it. */
	long result = length > FEW_WATCHES ? ask_poll(p) : 0;

	if ((result && result != -EINTR) || (result = reserve_watches(p, length)))
		return result;
	for (unsigned i = 0; i < length; i++) {
		struct pollfd entry;

		if (USER_READ(&entry, &list[i])) {
			release_watches(p);
			return -EFAULT;
		}
		add_watch(p, entry.fd, (uint16_t)entry.events);
	}
	return poll_until_ready(p);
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

struct selection {
	struct polling polling;
	int limit;
	size_t words;
	uint64_t *asked, *answer; /* SETS sets of `words` words each */
};

static long ask_select(struct polling *p)
{
	struct selection *s = (struct selection *)p;
	struct timeval now = { 0, 0 };

	memcpy(s->answer, s->asked, SETS * s->words * sizeof(uint64_t));
	return sys(SYS_select, s->limit, s->answer, s->answer + s->words, s->answer + 2 * s->words,
		   &now);
}

static uint32_t selected_events(const struct selection *s, int fd)
{
	static const uint32_t events[SETS] = { EPOLLIN, EPOLLOUT, EPOLLPRI };
	uint32_t selected = 0;

	for (size_t set = 0; set < SETS; set++)
		if (s->asked[set * s->words + fd / 64] >> fd % 64 & 1)
			selected |= events[set];
	return selected;
}

static long select_with_sets(struct selection *s)
{
	struct thread *self = s->polling.thread;
	size_t bytes = s->words * sizeof(uint64_t), wanted = 0;

	for (int set = 0; set < SETS; set++)
		if (ARG(self, 1 + set) &&
		    user_copy(s->asked + set * s->words, POINTER_ARG(self, 1 + set), bytes))
			return -EFAULT;
	for (int fd = 0; fd < s->limit; fd++)
		wanted += selected_events(s, fd) != 0;
	if (reserve_watches(&s->polling, wanted))
		return -ENOMEM;
	for (int fd = 0; fd < s->limit; fd++)
		if (selected_events(s, fd))
			add_watch(&s->polling, fd, selected_events(s, fd));
	long result = poll_until_ready(&s->polling);

	for (int set = 0; set < SETS && result >= 0; set++)
		if (ARG(self, 1 + set) &&
		    user_copy(POINTER_ARG(self, 1 + set), s->answer + set * s->words, bytes))
			return -EFAULT;
	return result;
}

static long select_in_memory(struct selection *s)
{
	uint64_t few[2 * SETS * FEW_SET_WORDS];
	struct thread *self = s->polling.thread;

	s->limit = INT_ARG(self, 0);
	/* Programs pass their whole limit with a small set, as the kernel stops at its table's end.
	 */
	if (s->limit < 0 || s->limit > FEW_SET_WORDS * 64) {
		struct timespec left = deadline_remaining(s->polling.deadline);
		const long args[6] = { s->limit, ARG(self, 1), ARG(self, 2), ARG(self, 3),
				       s->polling.deadline == NEVER ? 0 : (long)&left };

		return pool_syscall(self, SYS_pselect6, args);
	}
	s->words = ALIGN_UP(s->limit, 64) / 64;
	s->asked = memset(few, 0, SETS * s->words * sizeof(uint64_t));
	s->answer = few + SETS * s->words;
	return select_with_sets(s);
}

static long swap_select_mask(struct thread *self)
{
	struct {
		const sigbits *mask;
		size_t size;
	} pack = { NULL, 0 };

	if (ARG(self, 5) && USER_READ(&pack, ARG(self, 5)))
		return -EFAULT;
	return signal_swap_mask(self, pack.mask, pack.size);
}

long call_select(struct thread *self)
{
	struct selection s = { .polling = { .thread = self, .ask = ask_select } };
	bool precise = self->call == SYS_pselect6;
	long result = precise ? deadline_from_timespec(POINTER_ARG(self, 4), &s.polling.deadline) :
				deadline_from_timeval(POINTER_ARG(self, 4), &s.polling.deadline);

	if (precise && !result)
		result = swap_select_mask(self);
	if (result)
		return result;
	result = select_in_memory(&s);
	if (precise)
		deadline_report_timespec(POINTER_ARG(self, 4), s.polling.deadline);
	else
		deadline_report_timeval(POINTER_ARG(self, 4), s.polling.deadline);
	signal_restore_mask(self);
	return result;
}

static long ask_epoll(struct polling *p)
{
	struct watch *w = p->watches;
	int fd = p->joined && w->descriptor ? LOAD(&w->waiter.fd, relaxed) : INT_ARG(p->thread, 0);

	return sys(SYS_epoll_wait, fd, ARG(p->thread, 1), ARG(p->thread, 2), 0);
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
	if (descriptor_is_hidden(INT_ARG(self, 0)))
		result = -EBADF;
	if (self->call != SYS_epoll_wait && !result)
		result = signal_swap_mask(self, POINTER_ARG(self, 4), ARG(self, 5));
	if (result)
		return result;
	reserve_watches(&p, 1);
	add_watch(&p, INT_ARG(self, 0), EPOLLIN);
	result = p.deadline ? poll_until_ready(&p) : ask_epoll(&p);
	signal_restore_mask(self);
	return result;
}
