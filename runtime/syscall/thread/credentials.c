/* credentials.c - the set*id calls. The kernel changes one thread, so glibc signals every other
 * thread to repeat the call, and makes it last itself. The first of those changes every kernel
 * thread, and each thread gets the result of the one that it runs on. */
#include "arch/patch/patch.h"
#include "sched/kernel/limits.h"
#include "sched/kernel/roster.h"
#include "syscall/thread/calls.h"
#include "syscall/thread/rights.h"

struct change {
	long number;
	long args[3];
};

static PER_ACTIVATION struct {
	LOCK(credentials) lock;
	bool open; /* the thread that began it has yet to make its call */
	struct change change;
} latest;

/* A thread whose filter forbids the call gets its verdict when it makes its own. */
static long apply(void *data)
{
	const struct change *change = data;

	return sys(change->number, change->args[0], change->args[1], change->args[2]);
}

static struct change change_of(struct thread *self)
{
	struct change change = { self->call, { ARG(self, 0) } };

	if (self->call != SYS_setuid && self->call != SYS_setgid)
		change.args[1] = ARG(self, 1);
	if (self->call == SYS_setresuid || self->call == SYS_setresgid)
		change.args[2] = ARG(self, 2);
	return change;
}

static long change_together(struct thread *self)
{
	struct change change = change_of(self);

	lock(&latest.lock);
	if (!latest.open || memcmp(&latest.change, &change, sizeof(change)) != 0) {
		latest.change = change;
		kthread_run_on_all(apply, &change);
	}
	latest.open = self->task.repeats_credentials;
	self->task.repeats_credentials = false;

	long result = kthread_self()->result_for_all;

	unlock(&latest.lock);
	return result;
}

static long review_limits(long result)
{
	if (!result)
		limits_review();
	return result;
}

long call_dropping(struct thread *self)
{
	return call_changing_rights(self, COUNT_PROMOTED_SECURITY, call_directly);
}

long call_capset(struct thread *self)
{
	return review_limits(
		call_changing_rights(self, COUNT_PROMOTED_SECURITY, call_capabilities));
}

long call_set_credentials(struct thread *self)
{
	if (!patch_is_libc_wrapper(self->context.ip)) /* meant for this thread alone */
		return review_limits(call_dropping(self));
	bool is_last = !self->task.repeats_credentials;
	long result = change_together(self);

	if (!result)
		rights_note_common_change(self);
	return is_last ? review_limits(result) : result;
}
