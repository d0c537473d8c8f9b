/* seccomp_copies.c - gives a thread's filters to kernel threads that cannot inherit them. */
#include <sys/prctl.h>

#include "sched/kernel/promote.h"
#include "sched/kernel/roster.h"
#include "sched/kernel/supply.h"
#include "syscall/thread/rights.h"
#include "syscall/thread/seccomp.h"

static const long forgo_privileges[6] = { PR_SET_NO_NEW_PRIVS, 1 };

struct copying {
	struct filter *newest;
	unsigned present; /* so many of the chain */
};

/* The filters count as installed already, so these calls must not pass through sys(). */
static long install_copies(const struct copying *copying)
{
	long result = 0;

	for (unsigned depth = copying->present; !result && depth < copying->newest->depth;
	     depth++) {
		struct filter *filter = copying->newest;

		while (filter->depth > depth + 1)
			filter = filter->earlier;
		const struct sock_fprog program = { filter->length, filter->code };
		const long by_prctl[6] = { PR_SET_SECCOMP, SECCOMP_MODE_FILTER, (long)&program };
		const long by_seccomp[6] = { SECCOMP_SET_MODE_FILTER, 0, (long)&program };

		if (filter_passes(filter->earlier, SYS_prctl, by_prctl))
			result = sys_with(SYS_prctl, by_prctl);
		else if (LOAD(&known_filters.call_has_worked, relaxed) &&
			 filter_passes(filter->earlier, SYS_seccomp, by_seccomp))
			result = sys_with(SYS_seccomp, by_seccomp);
		else
			result = -EPERM;
	}
	return result;
}

static long install_missing(void *data)
{
	const struct copying *copying = data;
	long result = copying->present ? 0 : sys_with(SYS_prctl, forgo_privileges);

	return result ?: install_copies(copying);
}

struct joining {
	struct filter *newest;
	bool no_new_privileges;
};

static long join_chain(void *data)
{
	const struct joining *joining = data;
	struct filter *own = seccomp_filter(), *newest = joining->newest;

	/* Not through sys(), for which the coming filter counts already. */
	if (joining->no_new_privileges && filter_passes(own, SYS_prctl, forgo_privileges))
		sys_with(SYS_prctl, forgo_privileges);
	struct copying copying = { newest, filter_descends_from(newest, own) ? filter_depth(own) :
									       newest->depth - 1 };
	long result = install_copies(&copying);

	/* It lacks the capability with which the caller did without no_new_privs. */
	return result == -EACCES ? install_missing(&copying) : result;
}

long seccomp_copy_to_some(bool (*chosen)(struct kthread *), struct filter *newest,
			  bool no_new_privileges)
{
	return kthread_run_on_some(chosen, join_chain,
				   &(struct joining){ newest, no_new_privileges });
}

static long synchronize(void *unused __attribute__((unused)))
{
	struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
	const struct sock_fprog program = { 1, &allow };

	return sys(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program);
}

long seccomp_extend(struct filter *filter, struct kthread *holder, bool (*serves)(struct kthread *))
{
	struct filter *copied = LOAD(&known_filters.copied, relaxed);

	/* They could not go on serving. */
	if (filter->lacks)
		return -EPERM;
	/* One thread's filters stand for those that the others have installed apart. */
	if (!filter_descends_from(filter, copied) ||
	    !filter_descends_from(filter, seccomp_common_filter()))
		return 0;
	filter_retain(filter);
	/* After a copy the kernel can synchronise no more, so that is the second choice. */
	if (holder && !copied) {
		seccomp_announce(filter);
		long refusal = kthread_run_on(holder, synchronize, NULL);

		if (!refusal)
			STORE(&known_filters.common, filter, release);
		STORE(&known_filters.coming, NULL, release);
		if (!refusal)
			return 0;
	}
	struct copying copying = { filter, filter_depth(seccomp_first_class_filter()) };

	STORE(&known_filters.copied, filter, seq_cst);
	return kthread_run_on_some(serves, install_missing, &copying);
}

/* On the creator's stack, which waits for `done`. */
struct adoption {
	struct kthread *creator;
	struct copying copying;
	long result;
	_Atomic uint32_t done;
};

static void take_creators_filters(struct kthread *self)
{
	struct adoption *adoption = self->supply.data;
	struct rights *rights = rights_of(adoption->creator);
	long result = 0;

	kthread_turn_on_dispatch(NULL);
	if (rights->drops.others & DROP_NEW_PRIVILEGES)
		result = sys(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1);
	self->state = adoption->creator->state;
	STORE(&self->lineage, lineage_retain(&rights->lineage), seq_cst);
	if (!result)
		result = LOAD(&self->dispatches, relaxed) ? install_copies(&adoption->copying) :
							    -EPERM;
	adoption->result = result;
	STORE(&adoption->done, true, release);
	sys_futex_wake(&adoption->done);
	if (!result)
		supply_run_threads(self);
}

static long start_with_copies(struct kthread *k)
{
	struct adoption adoption = { .creator = kthread_self(),
				     .copying = { seccomp_filter(),
						  filter_depth(seccomp_first_class_filter()) } };

	k->supply.data = &adoption;
	STORE(&known_filters.child_has_copies, true, relaxed);
	long result = kthread_start_in_class(k, take_creators_filters);

	while (!result && !LOAD(&adoption.done, acquire))
		await_peer(&adoption.done, false, NULL);
	return result ?: adoption.result;
}

static long promote_with_copies(void *child)
{
	struct filter *filter = seccomp_filter();
	bool can_copy = rights_of(kthread_self()) && rights_are_only_filtered() &&
			!LOAD(&kthread_self()->state.has_settings, acquire) &&
			!LOAD(&known_filters.copied, relaxed) &&
			filter_descends_from(filter, seccomp_common_filter()) &&
			!filter->forbids_waking && !filter->has_listener;

	return can_copy ? thread_promote_child(child, true, start_with_copies) : -EAGAIN;
}

bool seccomp_prevents_clone(void)
{
	const struct filter *filter = seccomp_filter();

	return filter && filter->forbids_dispatch;
}

long seccomp_promote_child(struct thread *child)
{
	seccomp_begin_installing();
	long result = rights_keep_first(promote_with_copies, child) ? -EAGAIN : 0;

	seccomp_end_installing();
	return result;
}
