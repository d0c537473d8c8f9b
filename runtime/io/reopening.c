#include "io/reopening.h"

#include "io/closing.h"
#include "io/fd/hidden.h"
#include "io/poller.h"
#include "sched/switch.h"

/* How long the calls that have begun are waited for. */
#define PATIENCE (20 * MILLISECOND)

struct attempt {
	struct thread *self;
	int64_t deadline;
};

PER_ACTIVATION _Atomic bool takers_must_wait;

void taking_await(struct thread *self)
{
	for (unsigned attempts = 0; LOAD(&takers_must_wait, acquire);) {
		if (self->run.in_fiber && !thread_has_kthread(self))
			thread_suspend(self, STEP_YIELD);
		else
			backoff(&attempts);
	}
}

static bool may_take_fd(struct thread *t, const struct thread *self)
{
	struct kthread *own = LOAD(&t->place.own_kthread, acquire);
	enum fd_taking taking = LOAD(&t->wait.takes_fd, seq_cst) & TAKING_MASK;

	return (taking == TAKES_FIRST || taking == TAKES_LAST) && t != self &&
	       !(own && own->own_descriptors);
}

/* True if the thread's call could take an fd at any time from now on. */
static bool look_at_call(struct thread *t, void *self)
{
	uint8_t seen = LOAD(&t->wait.takes_fd, acquire);

	if (!may_take_fd(t, self) || t->call == SYS_ioctl || !closing_finds_asleep(self, t))
		return false;
	if ((seen & TAKING_MASK) == TAKES_FIRST)
		CAS(&t->wait.takes_fd, &seen, seen | HAS_TAKEN);
	return (seen & TAKING_MASK) == TAKES_LAST && LOAD(&t->wait.takes_fd, relaxed) == seen;
}

/* The call may be made anew before the next time. */
static bool forget_look(struct thread *t, void *unused __attribute__((unused)))
{
	uint8_t seen = LOAD(&t->wait.takes_fd, relaxed);

	if ((seen & TAKING_MASK) == HAS_TAKEN)
		CAS(&t->wait.takes_fd, &seen, (seen & ~TAKING_MASK) | TAKES_FIRST);
	return false;
}

/* An ioctl that sleeps for so long waits for an event. Only binder's then brings descriptors, and
 * its claim keeps the poller closed. */
static bool outlasts(struct thread *t, void *data)
{
	struct attempt *attempt = data;

	while (may_take_fd(t, attempt->self)) {
		if (clock_now() > attempt->deadline)
			return t->call != SYS_ioctl || !closing_finds_asleep(attempt->self, t);
		thread_suspend(attempt->self, STEP_YIELD);
		if (look_at_call(t, attempt->self))
			return true;
	}
	return false;
}

static bool reopen_once_quiet(struct thread *self)
{
	STORE(&takers_must_wait, true, seq_cst);
	if (!thread_search(outlasts, &(struct attempt){ self, clock_now() + PATIENCE })) {
		hidden_begin_passing();
		poller_open();
		hidden_end_passing();
	}
	STORE(&takers_must_wait, false, release);
	return poller_is_open();
}

bool reopen_poller(struct thread *self)
{
	/* Nothing tells when a ring or another process takes one. */
	if (LOAD(&fds_change_unseen, relaxed))
		return false;
	/* Most calls that sleep are looked at before anybody has to wait. */
	bool is_done = !thread_search(look_at_call, self) && reopen_once_quiet(self);

	thread_search(forget_look, NULL);
	return is_done;
}
