/* credentials.c - the set*id calls. The kernel changes one thread, so glibc signals every other
 * thread to repeat the call, and makes it last itself. The first of those changes every kernel
 * thread, and each thread gets the result of the one that it runs on. */
#include "arch/patch/patch.h"
#include "syscall/thread/calls.h"

struct change {
	long number;
	long args[6];
};

static PER_ACTIVATION struct {
	struct lock lock;
	bool open; /* the thread that began it has yet to make its call */
	struct change change;
} latest;

static long apply(void *change)
{
	return sys_with(((struct change *)change)->number, ((struct change *)change)->args);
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

long call_set_credentials(struct thread *self)
{
	struct change change = change_of(self);

	if (!patch_is_libc_wrapper(self->context.ip)) /* meant for this thread alone */
		return call_promoted(self, COUNT_PROMOTED_SECURITY);
	lock(&latest.lock);
	if (!latest.open || memcmp(&latest.change, &change, sizeof(change)) != 0) {
		latest.change = change;
		kthread_run_on_all(apply, &change);
	}
	latest.open = self->repeats_credentials;
	self->repeats_credentials = false;

	long result = kthread_self()->result_for_all;

	unlock(&latest.lock);
	return result;
}
