/* kernel_state.c - calls that promote a thread only with some arguments, or that need more than
 * promotion: a thread cloned to share less, and the program's own rings and their masks. */
#include <linux/io_uring.h>
#include <linux/keyctl.h>
#include <linux/sched.h>

#include "base/text.h"
#include "io/fd/hidden.h"
#include "io/fd/shared_table.h"
#include "io/headroom.h"
#include "sched/kernel/class.h"
#include "sched/kernel/promote.h"
#include "sched/kernel/roster.h"
#include "syscall/call/timeout.h"
#include "syscall/file/calls.h"
#include "syscall/futex/outsiders.h"
#include "syscall/proc/own_table.h"
#include "syscall/signal/signals.h"
#include "syscall/thread/calls.h"
#include "syscall/thread/last_thread.h"
#include "syscall/thread/rights.h"
#include "syscall/thread/seccomp.h"

/* Newer than the oldest supported kernel headers. */
enum { RING_SINGLE_ISSUER = 1 << 12, RING_REGISTERED_WAIT = 1 << 6 };

#define FOR_ONE_THREAD (CLONE_NEWUSER | CLONE_THREAD | CLONE_SIGHAND | CLONE_VM)

static void note_personality(uint64_t personality)
{
	if (personality & STICKY_TIMEOUTS)
		STORE(&timeouts_may_stick, true, relaxed);
}

static void import_personality(const char *digits, void *unused __attribute__((unused)))
{
	uint64_t personality;

	if (text_number(&digits, 16, &personality))
		note_personality(personality);
}

void kernel_state_import(void)
{
	seccomp_import();
	if (seccomp_inherited) /* hardened services kill for the call */
		text_read_lines("/proc/self/personality", import_personality, NULL);
	else
		note_personality(sys(SYS_personality, UINT32_MAX));
	if (!clock_has_counter())
		clock_avoid_counter();
}

struct unsharing {
	uint64_t flags;
	struct lineage *table; /* with CLONE_FILES; afterwards, the one to release */
};

/* On the new thread's carrier, which is still idle. */
static long unshare_here(void *data)
{
	struct unsharing *request = data;
	long result = sys(SYS_unshare, request->flags);

	class_begin_lineage(kthread_self());
	if (!result && request->table)
		request->table = shared_table_leave(request->table);
	return result;
}

long unshare_for_child(struct thread *child, uint64_t flags)
{
	struct kthread *c = LOAD(&child->place.own_kthread, relaxed);
	struct unsharing request = { flags, NULL };

	if (flags & CLONE_FILES && !(request.table = own_table_copy()))
		return -ENOMEM;
	long result = kthread_run_on(c, unshare_here, &request);

	lineage_release(request.table);
	if (!result && flags & CLONE_FILES)
		shared_table_note_unshared();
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
	note_personality(wanted);
	return call_promoted(self, COUNT_PROMOTED_SECURITY);
}

static bool names_own_keyring(struct thread *self)
{
	for (int i = 1; i < 5; i++)
		if (INT_ARG(self, i) >= KEY_SPEC_SESSION_KEYRING &&
		    INT_ARG(self, i) <= KEY_SPEC_THREAD_KEYRING)
			return true;
	return false;
}

/* Keyrings hang on a thread's credentials, and are made on first use, even by a call that fails. */
long call_keyctl(struct thread *self)
{
	unsigned operation = self->call == SYS_keyctl ? INT_ARG(self, 0) : KEYCTL_READ;

	if (operation == KEYCTL_JOIN_SESSION_KEYRING)
		return call_dropping(self);
	if (operation > KEYCTL_WATCH_KEY)
		return call_unknown(self);
	if (names_own_keyring(self) || operation == KEYCTL_SET_REQKEY_KEYRING ||
	    operation == KEYCTL_ASSUME_AUTHORITY)
		return thread_promote(self, COUNT_PROMOTED_SECURITY) ?: call_directly(self);
	/* If the main thread had a keyring at activation, the leader has it, and each carrier has
	 * an empty one into which a request would link. */
	if (self == main_thread || self->call == SYS_request_key)
		return thread_promote(self, COUNT_PROMOTED_PROCESS) ?: call_directly(self);
	return call_directly(self);
}

static long unshare_spaces(struct thread *self)
{
	long result = call_unshare(self);

	if (result == -EINVAL && ARG(self, 0) & FOR_ONE_THREAD)
		last_thread_depart(self, DEPARTURE_UNTIL_NEXT_THREAD);
	return result;
}

static long enter_spaces(struct thread *self)
{
	long kinds = rights_spaces_named(self), result = call_directly(self);

	if ((result == -EINVAL || result == -EUSERS) && kinds & (CLONE_NEWUSER | CLONE_NEWTIME))
		last_thread_depart(self, DEPARTURE_UNTIL_NEXT_THREAD);
	/* This one only needs that no other kernel thread shares the root directory. */
	if (result == -EINVAL && kinds == CLONE_NEWNS && threads_alive() == 1 &&
	    !thread_promote(self, COUNT_PROMOTED_NAMESPACE) && !sys(SYS_unshare, CLONE_FS))
		result = call_directly(self);
	return result;
}

long call_leaving_spaces(struct thread *self)
{
	return call_changing_rights(self, COUNT_PROMOTED_NAMESPACE,
				    self->call == SYS_unshare ? unshare_spaces : enter_spaces);
}

long call_chroot(struct thread *self)
{
	const struct rights *rights = rights_of(kthread_self());

	if (!rights || !rights->has_own_root)
		return call_directly(self);
	return call_changing_rights(self, COUNT_PROMOTED_NAMESPACE, call_directly);
}

/* It may set something in the kernel thread, wait, or use or make descriptors. */
long call_unknown(struct thread *self)
{
	long result = thread_promote(self, COUNT_PROMOTED_SECURITY);

	if (result)
		return result;
	for (int i = 0; i < 6; i++) {
		if (descriptor_is_hidden(INT_ARG(self, i)))
			headroom_vacate(self, INT_ARG(self, i));
		descriptor_shared(INT_ARG(self, i));
	}
	return call_directly(self);
}

long call_io_uring_setup(struct thread *self)
{
	struct io_uring_params parameters;
	long result = 0;

	/* Such a ring belongs to the kernel thread that makes it. */
	if (!USER_READ(&parameters, ARG(self, 1)) && parameters.flags & RING_SINGLE_ISSUER)
		result = thread_promote(self, COUNT_PROMOTED_RING);
	if (!result && (result = call_creating(self)) >= 0 && !USER_READ(&parameters, ARG(self, 1)))
		rings_note_setup((int)result, &parameters);
	return result;
}

long call_io_uring_register(struct thread *self)
{
	int request = INT_ARG(self, 1);

	if (request == IORING_REGISTER_PROBE)
		return call_directly(self);
	/* The ring may come to hold files, or to lie elsewhere. */
	if (request != IORING_REGISTER_BUFFERS && request != IORING_UNREGISTER_BUFFERS)
		descriptors_distrust();
	return call_promoted(self, COUNT_PROMOTED_RING);
}

long call_io_uring_enter(struct thread *self)
{
	long result = thread_promote(self, COUNT_PROMOTED_RING), flags = ARG(self, 3), args[6];
	struct io_uring_getevents_arg extended;

	if (result)
		return result;
	rings_inspect(self);
	if (!(flags & IORING_ENTER_GETEVENTS))
		return call_directly(self);
	if (flags & RING_REGISTERED_WAIT || !ARG(self, 4))
		return INT_ARG(self, 2) ? call_fragile(self) : call_directly(self);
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
