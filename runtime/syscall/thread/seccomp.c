/* seccomp.c - installs filters, and keeps the runtime's own calls clear of them. */
#include "syscall/thread/seccomp.h"

#include <sys/prctl.h>

#include "base/fence.h"
#include "base/options.h"
#include "base/text.h"
#include "io/ring.h"
#include "sched/idle.h"
#include "sched/kernel/class.h"
#include "sched/kernel/monitor.h"
#include "sched/kernel/promote.h"
#include "sched/kernel/roster.h"
#include "sched/kernel/supply.h"
#include "syscall/file/calls.h"
#include "syscall/signal/signals.h"
#include "syscall/signal/stops.h"
#include "syscall/thread/calls.h"
#include "syscall/thread/last_thread.h"
#include "syscall/thread/rights.h"
#include "syscall/thread/sharer.h"

#define SYNC_FLAGS (SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_TSYNC_ESRCH)

PER_ACTIVATION bool seccomp_inherited;

/* These filters are never freed, since any kernel thread may be reading them. */
static PER_ACTIVATION struct {
	struct filter *_Atomic common;
	struct filter *_Atomic coming; /* being installed on all kernel threads */
	struct filter *_Atomic copied; /* to those that run no thread; the kernel sees no kinship */
	_Atomic bool any_known, installing;
	_Atomic bool child_has_copies; /* see seccomp_promote_child() */
	_Atomic bool call_has_worked;  /* so the inherited filter allows seccomp() */
} filters;

struct filter *seccomp_common_filter(void)
{
	return LOAD(&filters.common, acquire);
}

bool seccomp_any_is_known(void)
{
	return LOAD(&filters.any_known, acquire);
}

/* The kernel synchronises only if the shorter chain is a part of the longer. */
static struct filter *with_common(struct filter *own)
{
	struct filter *common = seccomp_common_filter();

	return filter_depth(own) > filter_depth(common) ? own : common;
}

static struct filter *first_class_filter(void)
{
	return with_common(LOAD(&filters.copied, acquire));
}

struct filter *seccomp_filter(void)
{
	/* Before activation ends, and in a child that shares memory, there may be no record. */
	struct kthread *k = LOAD(&filters.any_known, acquire) ? kthread_self() : NULL;

	if (!k)
		return NULL;
	return rights_of(k) ? with_common(rights_of(k)->filter) : first_class_filter();
}

/* In this order, since a filter is common before it ceases to be coming. */
bool seccomp_passes(long number, const long args[6])
{
	return filter_passes(LOAD(&filters.coming, acquire), (int)number, args) &&
	       filter_passes(seccomp_filter(), (int)number, args);
}

/* Hardened services often kill for these, and the runtime can do without them. */
static bool is_beyond_base_set(long number)
{
	switch (number) {
	case SYS_io_uring_setup:
	case SYS_io_uring_enter:
	case SYS_io_uring_register:
	case SYS_membarrier:
	case SYS_mlock2:
	case SYS_munlock:
	case SYS_mbind:
	case SYS_move_pages:
	case SYS_get_mempolicy:
	case SYS_set_mempolicy:
	case SYS_kcmp:
	case SYS_process_vm_readv:
	case SYS_process_vm_writev:
	case SYS_pidfd_getfd:
	case SYS_ptrace:
	case SYS_userfaultfd:
		return true;
	case SYS_seccomp:
		return !LOAD(&filters.call_has_worked, relaxed);
	case SYS_rt_sigqueueinfo: /* unless it is the program's call */
		return !thread_self() || thread_self()->call != number;
	case SYS_sched_setaffinity: /* unless the user has asked for it */
		return options.pin != PIN_CPU;
	default:
		return false;
	}
}

/* Without these the runtime would spin or hang, which is worse than the filter's verdict. */
static bool is_vital(long number, const long args[6])
{
	if (number == SYS_futex)
		return args[1] == FUTEX_WAIT_BITSET_PRIVATE || args[1] == FUTEX_WAKE_PRIVATE;
	return number == SYS_exit || number == SYS_exit_group || number == SYS_epoll_wait ||
	       number == SYS_epoll_pwait;
}

static bool is_forbidden(long number, const long args[6])
{
	if (seccomp_inherited && is_beyond_base_set(number))
		return true;
	if (sharer_self())
		return !filter_passes(sharer_filter(sharer_self()), (int)number, args);
	return !is_vital(number, args) && !seccomp_passes(number, args);
}

void seccomp_guard_sharer(void)
{
	if (sharer_filter(sharer_self()) && !seccomp_in_use())
		STORE(&sys_is_forbidden, is_forbidden, relaxed);
}

/* The kernel clears the other kernel threads' ids when they end. */
static void expect_killing(void)
{
	killed_expect(seccomp_inherit_carrier);
	if (kthread_self() == promote_leader())
		sys(SYS_set_tid_address, &kthread_self()->tid);
}

void seccomp_import(void)
{
	if (sys(SYS_prctl, PR_GET_SECCOMP) <= 0)
		return;
	seccomp_inherited = true;
	STORE(&sys_is_forbidden, is_forbidden, release);
	killed_expect(seccomp_inherit_carrier);
	ring_forbid(NULL);
	STORE(&kicks_may_fail, sys(SYS_tgkill, process_id, process_id, 0) != 0, relaxed);
}

static bool is_leaving(long tid)
{
	struct kthread *k = kthread_find((pid_t)tid);

	if (k && k->role == KTHREAD_PROMOTED)
		return tid != process_id && LOAD(&k->promotion.ended, acquire);
	return (k && ((k->is_spent && !LOAD(&k->lease.thread, acquire)) ||
		      supply_is_closed(k->class))) ||
	       sys(SYS_tgkill, process_id, tid, 0) == -ESRCH;
}

/* The kernel clears a kernel thread's id in its record before it is gone. Only time tells such a
 * one from a worker of the program's ring, which has no record either. With a listener the refusal
 * names nobody. */
static bool is_worth_awaiting(long refusal, int64_t since)
{
	if (refusal > 0 && is_leaving(refusal))
		return true;
	return (refusal > 0 ? !kthread_find((pid_t)refusal) : refusal == -ESRCH) &&
	       clock_now() - since < SECOND;
}

static bool is_member(struct thread *t, void *kthread)
{
	return thread_class(t) == ((struct kthread *)kthread)->class && !promotion_of(t);
}

/* A thread that has the filters of this kernel thread. */
static pid_t name_dissenter(pid_t tid)
{
	struct kthread *k = kthread_find(tid);
	struct thread *t =
		k && k->class && k->role != KTHREAD_PROMOTED ? thread_search(is_member, k) : NULL;

	return (t ? LOAD(&t->id, relaxed) : 0) ?: promoted_id_for(tid);
}

/* The call, with the copy of the code, so that the kernel gets just what the runtime has read. */
static long install_copy(struct thread *self, struct filter *filter, long flags)
{
	struct sock_fprog copy = { filter->length, filter->code };
	const long given[2] = { ARG(self, 1), ARG(self, 2) };

	if (self->call == SYS_seccomp)
		ARG(self, 1) = flags;
	if (!filter->strict)
		ARG(self, 2) = (long)&copy;
	long result = flags & SECCOMP_FILTER_FLAG_NEW_LISTENER ? call_creating(self) :
								 call_directly(self);

	memcpy(&ARG(self, 1), given, sizeof(given));
	return result;
}

static bool has_worked(long result, long flags)
{
	return !result || (result > 0 && flags & SECCOMP_FILTER_FLAG_NEW_LISTENER);
}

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
		else if (LOAD(&filters.call_has_worked, relaxed) &&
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
	long result = copying->present ? 0 : sys6(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0, 0);

	return result ?: install_copies(copying);
}

static bool descends_from(const struct filter *filter, const struct filter *ancestor)
{
	while (filter_depth(filter) > filter_depth(ancestor))
		filter = filter->earlier;
	return filter == ancestor;
}

/* The kernel synchronises by kinship, and sees none between copies. So after a copy the runtime
 * does it, one kernel thread after another. */
struct joining {
	struct filter *newest;
	bool no_new_privileges;
	pid_t dissenter;
};

/* The caller has the filter, and some kernel thread does not. */
enum { PARTLY_INSTALLED = -ENOTRECOVERABLE };

static bool is_other(struct kthread *k)
{
	return k != kthread_self();
}

static long note_dissent(void *data)
{
	struct joining *joining = data;
	const struct rights *rights = rights_of(kthread_self());
	pid_t tid = LOAD(&kthread_self()->tid, relaxed);

	if (rights && !descends_from(joining->newest, rights->filter) && !is_leaving(tid))
		joining->dissenter = tid;
	return 0;
}

static long join_chain(void *data)
{
	const struct joining *joining = data;
	struct filter *own = seccomp_filter(), *newest = joining->newest;

	if (joining->no_new_privileges)
		sys(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1);
	struct copying copying = { newest, descends_from(newest, own) ? filter_depth(own) :
									newest->depth - 1 };
	long result = install_copies(&copying);

	/* It lacks the capability with which the caller did without no_new_privs. */
	return result == -EACCES ? install_missing(&copying) : result;
}

/* A refusal names the kernel thread that stands in the way, unless the kernel cannot. */
static long install_at_once(struct thread *self, struct filter *filter, long flags)
{
	long result = install_copy(self, filter, flags);

	return result == -ESRCH && !(flags & SECCOMP_FILTER_FLAG_NEW_LISTENER) ?
		       install_copy(self, filter, flags & ~SECCOMP_FILTER_FLAG_TSYNC_ESRCH) :
		       result;
}

static long install_on_each(struct thread *self, struct filter *filter, long flags)
{
	struct joining joining = { filter, sys(SYS_prctl, PR_GET_NO_NEW_PRIVS) == 1, 0 };
	const long alone[6] = { ARG(self, 0), flags & ~SYNC_FLAGS, ARG(self, 2) };

	if (!filter_passes(filter->earlier, SYS_seccomp, alone))
		return install_at_once(self, filter, flags);
	kthread_run_on_some(is_other, note_dissent, &joining);
	if (joining.dissenter)
		return joining.dissenter;
	long result = install_copy(self, filter, flags & ~SYNC_FLAGS);

	if (result)
		return result;
	STORE(&filters.call_has_worked, true, relaxed);
	result = kthread_run_on_some(is_other, join_chain, &joining);
	return !result || result == -ESRCH ? 0 : PARTLY_INSTALLED; /* one may end meanwhile */
}

/* The kernel sees no kinship in the copies that a child may have taken. */
static long install_despite_children(struct thread *self, struct filter *filter, long flags)
{
	long result = install_at_once(self, filter, flags);
	bool may_be_for_copies = result > 0 && !filter->has_listener &&
				 LOAD(&filters.child_has_copies, relaxed) && !is_leaving(result);

	return may_be_for_copies ? install_on_each(self, filter, flags) : result;
}

/* From here on no kernel thread makes a call of the runtime's own that the filter forbids. */
static void announce(struct filter *filter)
{
	STORE(&filters.coming, filter, seq_cst);
	stops_precede_filter();
	kicks_await_checked_calls();
}

static long install_on_all(struct thread *self, struct filter *filter, long flags)
{
	/* Copies cannot share a listener. */
	bool by_copies =
		LOAD(&filters.copied, relaxed) && !(flags & SECCOMP_FILTER_FLAG_NEW_LISTENER);
	long (*attempt)(struct thread *, struct filter *, long) =
		by_copies ? install_on_each : install_despite_children;
	unsigned attempts = 0;
	long result;

	kthreads_expect_end_of_dispatch(filter->forbids_dispatch);
	announce(filter_retain(filter));
	const int64_t began = clock_now();

	/* A joined thread's carrier lingers for longer than the thread would have. */
	while (!has_worked(result = attempt(self, filter, flags), flags) &&
	       is_worth_awaiting(result, began))
		backoff(&attempts);
	if (has_worked(result, flags))
		STORE(&filters.common, filter, release);
	STORE(&filters.coming, NULL, release);
	kthreads_expect_end_of_dispatch(false);
	if (result <= 0 || has_worked(result, flags))
		return result;
	return flags & SECCOMP_FILTER_FLAG_TSYNC_ESRCH ? -ESRCH : name_dissenter((pid_t)result);
}

/* The draft is in force first, for the runtime's calls in signal handlers. */
static long install(struct thread *self, struct rights *draft, long flags)
{
	struct promotion *promotion = promotion_of(self);
	bool falls_silent = draft->filter->forbids_waking && !promotion->is_silent;

	if (LOAD(&filters.copied, relaxed) && threads_alive() == 1)
		flags &= ~SYNC_FLAGS;
	if (flags & SECCOMP_FILTER_FLAG_TSYNC && draft->filter->lacks)
		say("a seccomp filter for all threads must allow %s", draft->filter->lacks);
	else if (!filter_passes(draft->filter, SYS_rt_sigreturn, (const long[6]){ 0 }))
		say("a thread's seccomp filter must allow rt_sigreturn");
	if (draft->filter->forbids_kicking && !EXCHANGE(&kicks_may_fail, true, seq_cst))
		idle_wake_poller();
	if (draft->filter->strict) /* which takes the counter away */
		clock_avoid_counter();
	if (falls_silent) {
		expect_killing();
		killed_count_silent(1);
	}
	struct rights *before = rights_exchange(draft);
	long result = flags & SECCOMP_FILTER_FLAG_TSYNC ?
			      install_on_all(self, draft->filter, flags) :
			      install_copy(self, draft->filter, flags);
	bool has_it = has_worked(result, flags) || result == PARTLY_INSTALLED;

	if (!has_it)
		before = rights_exchange(before);
	else if (self->call == SYS_seccomp)
		STORE(&filters.call_has_worked, true, relaxed);
	if (has_it && draft->filter->lacks)
		kthread_self()->state.is_unfit = true;
	if (falls_silent && !has_it)
		killed_count_silent(-1);
	else if (falls_silent)
		promotion->is_silent = true;
	lineage_release((struct lineage *)before);
	return result;
}

static long add_filter(struct thread *self, const struct sock_fprog *given, long flags,
		       bool only_filtered)
{
	struct filter *filter;
	long result = filter_new(&filter, given, seccomp_filter());

	if (result)
		return result;
	/* The runtime's kernel threads could neither obey it nor stay outside, or no new one could
	 * run a thread. */
	if (filter->lacks || filter->forbids_dispatch)
		last_thread_depart(self, DEPARTURE_FOR_GOOD);
	struct rights *draft = rights_draft();

	if (!draft) {
		filter_release(filter);
		return -ENOMEM;
	}
	filter_release(draft->filter);
	draft->filter = filter;
	filter->has_listener = flags & SECCOMP_FILTER_FLAG_NEW_LISTENER ||
			       (filter->earlier && filter->earlier->has_listener);
	draft->filtered_origin = only_filtered ? kthread_self()->state.origin : 0;
	fences_make_plain();
	timers_forbid_rest();
	STORE(&filters.any_known, true, release);
	STORE(&sys_is_forbidden, is_forbidden, seq_cst);
	return install(self, draft, flags);
}

/* Libraries try a setting and put it back. The filter may forbid the calls that would show that. */
static void forget_undone_settings(struct thread *self)
{
	struct kthread *k = kthread_self();
	struct settings own, first;

	if (!LOAD(&k->state.has_settings, acquire))
		return;
	lock(&self->lock);
	const long calls_ended = k->promotion.calls_ended;

	unlock(&self->lock);
	if (!settings_read(k, &own) || !settings_read(LOAD(&kthread_models[0], acquire), &first) ||
	    !settings_are_equal(&own, &first))
		return;
	lock(&self->lock); /* another thread may be making a setting for this one */
	if (k->promotion.calls_begun == calls_ended)
		STORE(&k->state.has_settings, false, relaxed);
	unlock(&self->lock);
}

/* After a filter for all threads. Its threads then need no new kernel thread, which it may forbid.
 */
static bool is_like_first_class(void)
{
	const struct rights *rights = rights_of(kthread_self());

	return rights && rights_are_only_filtered() && rights->filter && !rights->filter->lacks &&
	       rights->filter == seccomp_common_filter() && !LOAD(&filters.copied, relaxed);
}

/* One at a time, so that each builds on the filters that the kernel has. */
static void begin_installing(void)
{
	for (unsigned attempts = 0; EXCHANGE(&filters.installing, true, acquire);
	     backoff(&attempts))
		kicks_pass_safe_place();
}

long call_seccomp(struct thread *self)
{
	bool by_prctl = self->call == SYS_prctl;
	unsigned long mode = by_prctl ? (unsigned long)ARG(self, 1) : (unsigned)ARG(self, 0);
	bool strict = mode == (by_prctl ? SECCOMP_MODE_STRICT : SECCOMP_SET_MODE_STRICT);
	struct sock_fprog given;

	if (!strict && mode != (by_prctl ? SECCOMP_MODE_FILTER : SECCOMP_SET_MODE_FILTER))
		return by_prctl || mode <= SECCOMP_GET_NOTIF_SIZES ? call_directly(self) :
								     call_unknown(self);
	/* Libraries probe for features with calls that must fail. */
	if (strict ? !by_prctl && (INT_ARG(self, 1) || ARG(self, 2)) : !ARG(self, 2))
		return call_directly(self);
	if (!strict && USER_READ(&given, ARG(self, 2)))
		return -EFAULT;
	if (!strict && (!given.len || given.len > BPF_MAXINSNS || !given.filter))
		return -EINVAL;
	bool only_filtered = rights_are_only_filtered();
	long result = thread_promote(self, COUNT_PROMOTED_SECURITY);

	if (result)
		return result;
	ring_forbid(self);
	forget_undone_settings(self);
	begin_installing();
	result = add_filter(self, strict ? NULL : &given, by_prctl ? 0 : (unsigned)ARG(self, 1),
			    only_filtered);
	bool rejoins = is_like_first_class();

	STORE(&filters.installing, false, release);
	if (!rejoins || !rights_rejoin_first_class())
		rights_hold(self);
	return result;
}

static long synchronize(void *unused __attribute__((unused)))
{
	struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
	const struct sock_fprog program = { 1, &allow };

	return sys(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program);
}

long seccomp_extend(struct filter *filter, struct kthread *holder, bool (*serves)(struct kthread *))
{
	struct filter *copied = LOAD(&filters.copied, relaxed);

	/* They could not go on serving. */
	if (filter->lacks)
		return -EPERM;
	/* One thread's filters stand for those that the others have installed apart. */
	if (!descends_from(filter, copied) || !descends_from(filter, seccomp_common_filter()))
		return 0;
	filter_retain(filter);
	/* After a copy the kernel can synchronise no more, so that is the second choice. */
	if (holder && !copied) {
		announce(filter);
		long refusal = kthread_run_on(holder, synchronize, NULL);

		if (!refusal)
			STORE(&filters.common, filter, release);
		STORE(&filters.coming, NULL, release);
		if (!refusal)
			return 0;
	}
	struct copying copying = { filter, filter_depth(first_class_filter()) };

	STORE(&filters.copied, filter, seq_cst);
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
						  filter_depth(first_class_filter()) } };

	k->supply.data = &adoption;
	STORE(&filters.child_has_copies, true, relaxed);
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
			!LOAD(&filters.copied, relaxed) &&
			descends_from(filter, seccomp_common_filter()) && !filter->forbids_waking &&
			!filter->has_listener;

	return can_copy ? thread_promote_child(child, true, start_with_copies) : -EAGAIN;
}

bool seccomp_prevents_clone(void)
{
	const struct filter *filter = seccomp_filter();

	return filter && filter->forbids_dispatch;
}

long seccomp_promote_child(struct thread *child)
{
	begin_installing();
	long result = rights_keep_first(promote_with_copies, child) ? -EAGAIN : 0;

	STORE(&filters.installing, false, release);
	return result;
}
