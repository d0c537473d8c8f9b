/* kernel_state.c - calls that promote a thread only with some arguments, or that need more than
 * promotion: a thread cloned to share less, and the program's own rings and their masks. */
#include <linux/io_uring.h>
#include <linux/keyctl.h>
#include <linux/sched.h>

#include "io/fd/hidden.h"
#include "sched/kernel/promote.h"
#include "syscall/file/calls.h"
#include "syscall/signal/signals.h"
#include "syscall/thread/calls.h"

/* Newer than the oldest supported kernel headers. */
enum { RING_SINGLE_ISSUER = 1 << 12, RING_REGISTERED_WAIT = 1 << 6 };

void kernel_state_import(void)
{
	if (!clock_has_counter())
		clock_avoid_counter();
}

/* On the new thread's carrier, which is still idle. */
static long unshare_here(void *flags)
{
	long result = sys(SYS_unshare, *(uint64_t *)flags);

	if (!result && *(uint64_t *)flags & CLONE_FILES) {
		hidden_close_all();
		descriptors_all_shared();
		kthread_self()->own_descriptors = true;
	}
	return result;
}

long unshare_for_child(struct thread *child, uint64_t flags)
{
	struct carrier *c = LOAD(&child->private_carrier, relaxed);
	long result = kthread_run_on(&c->kthread, unshare_here, &flags);

	if (result)
		promoted_thread_ended(c);
	return result;
}

long call_io_pgetevents(struct thread *self)
{
	struct {
		const sigbits *mask;
		size_t size;
	} pack = { NULL, 0 };
	long args[6] = { 0 };

	if (ARG(self, 5) && USER_READ(&pack, ARG(self, 5)))
		return -EFAULT;
	memcpy(args, self->context.args, sizeof(args) - sizeof(args[0]));
	return call_under_mask(self, pack.mask, pack.size, args);
}

long call_personality(struct thread *self)
{
	const unsigned only_ask = UINT32_MAX;
	unsigned wanted = ARG(self, 0);

	if (wanted == only_ask || wanted == sys(SYS_personality, only_ask))
		return call_directly(self);
	return call_promoted(self, COUNT_PROMOTED_SECURITY);
}

/* Keyrings hang on a thread's credentials, and are made on first use. */
long call_keyctl(struct thread *self)
{
	int keyring = INT_ARG(self, self->call == SYS_add_key ? 4 :
				    self->call == SYS_keyctl  ? 1 :
								3);
	bool joins = self->call == SYS_keyctl && INT_ARG(self, 0) == KEYCTL_JOIN_SESSION_KEYRING;

	if (joins || (keyring >= KEY_SPEC_SESSION_KEYRING && keyring <= KEY_SPEC_THREAD_KEYRING))
		return call_promoted(self, COUNT_PROMOTED_SECURITY);
	return call_directly(self);
}

long call_io_uring_setup(struct thread *self)
{
	struct io_uring_params parameters;
	long result = 0;

	/* Such a ring belongs to the kernel thread that makes it. */
	if (!USER_READ(&parameters, ARG(self, 1)) && parameters.flags & RING_SINGLE_ISSUER)
		result = thread_promote(self, COUNT_PROMOTED_RING);
	return result ? result : call_creating(self);
}

long call_io_uring_register(struct thread *self)
{
	return INT_ARG(self, 1) == IORING_REGISTER_PROBE ? call_directly(self) :
							   call_promoted(self, COUNT_PROMOTED_RING);
}

long call_io_uring_enter(struct thread *self)
{
	long result = thread_promote(self, COUNT_PROMOTED_RING), flags = ARG(self, 3), args[6];
	struct io_uring_getevents_arg extended;

	if (result)
		return result;
	if (!(flags & IORING_ENTER_GETEVENTS) || flags & RING_REGISTERED_WAIT || !ARG(self, 4))
		return call_directly(self);
	memcpy(args, self->context.args, sizeof(args));
	args[4] = 0;
	if (!(flags & IORING_ENTER_EXT_ARG))
		return call_under_mask(self, POINTER_ARG(self, 4), ARG(self, 5), args);
	if (ARG(self, 5) != sizeof(extended) || USER_READ(&extended, ARG(self, 4)))
		return call_directly(self);
	const sigbits *mask = (const sigbits *)extended.sigmask;

	extended.sigmask = 0;
	args[4] = (long)&extended;
	return call_under_mask(self, mask, extended.sigmask_sz, args);
}
