#include "io/reopening.h"

#include "io/closing.h"
#include "io/poller.h"

/* The program's calls on descriptors stand still for at most so long. */
#define PATIENCE (2 * MILLISECOND)

enum { TRIES = 4 };

static enum fd_taking taking_of(struct thread *t)
{
	struct kthread *own = LOAD(&t->place.own_kthread, acquire);

	return own && own->own_descriptors ? TAKES_NONE :
					     LOAD(&t->wait.takes_fd, seq_cst) & TAKING_MASK;
}

static bool may_take_fd(struct thread *t)
{
	enum fd_taking taking = taking_of(t);

	return taking == TAKES_FIRST || taking == TAKES_LAST;
}

/* True if the thread's call could take an fd at any time from now on. */
static bool look_at_call(struct thread *t, void *self)
{
	uint8_t seen = LOAD(&t->wait.takes_fd, acquire);

	if (!may_take_fd(t) || !closing_finds_asleep(self, t))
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

static bool outlasts(struct thread *t, void *deadline)
{
	for (unsigned attempts = 0; may_take_fd(t); backoff(&attempts))
		if (clock_now() > *(int64_t *)deadline)
			return true;
	return false;
}

static bool reopen_if_quiet(void)
{
	hidden_begin_passing();
	bool is_quiet = !thread_search(outlasts, &(int64_t){ clock_now() + PATIENCE });

	if (is_quiet)
		poller_open();
	hidden_end_passing();
	return is_quiet;
}

bool reopen_poller(struct thread *self)
{
	bool is_done = false;

	/* Nothing tells when a ring or another process takes one. */
	if (LOAD(&fds_change_unseen, relaxed))
		return false;
	for (int i = 0; i < TRIES && !is_done && !thread_search(look_at_call, self); i++)
		is_done = reopen_if_quiet();
	thread_search(forget_look, NULL);
	return is_done;
}
