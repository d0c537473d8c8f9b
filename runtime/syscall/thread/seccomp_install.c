/* seccomp_install.c - the program's calls that add a filter, for one thread or for all. */
#include <sys/prctl.h>

#include "base/fence.h"
#include "base/text.h"
#include "io/ring.h"
#include "sched/kernel/class.h"
#include "sched/kernel/monitor.h"
#include "sched/kernel/promote.h"
#include "sched/kernel/roster.h"
#include "sched/kernel/supply.h"
#include "sched/poll_set.h"
#include "syscall/file/calls.h"
#include "syscall/signal/signals.h"
#include "syscall/signal/stops.h"
#include "syscall/thread/calls.h"
#include "syscall/thread/last_thread.h"
#include "syscall/thread/rights.h"
#include "syscall/thread/seccomp.h"

#define SYNC_FLAGS (SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_TSYNC_ESRCH)

/* The caller has the filter, and some kernel thread does not. */
enum { PARTLY_INSTALLED = -ENOTRECOVERABLE };

/* The kernel clears the other kernel threads' ids when they end. */
static void expect_killing(void)
{
	killed_expect(seccomp_inherit_carrier);
	if (kthread_self() == promote_leader())
		sys(SYS_set_tid_address, &kthread_self()->tid);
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

static bool is_other(struct kthread *k)
{
	return k != kthread_self();
}

/* A filter may forbid asking. */
static bool has_no_new_privileges(void)
{
	const struct rights *rights = rights_of(kthread_self());

	return (rights && rights->drops.others & DROP_NEW_PRIVILEGES) ||
	       sys(SYS_prctl, PR_GET_NO_NEW_PRIVS) == 1;
}

struct dissent {
	const struct filter *newest;
	pid_t tid;
};

static long note_dissent(void *data)
{
	struct dissent *dissent = data;
	const struct rights *rights = rights_of(kthread_self());
	pid_t tid = LOAD(&kthread_self()->tid, relaxed);

	if (rights && !filter_descends_from(dissent->newest, rights->filter) && !is_leaving(tid))
		dissent->tid = tid;
	return 0;
}

/* A refusal names the kernel thread that stands in the way, unless the kernel cannot. */
static long install_at_once(struct thread *self, struct filter *filter, long flags)
{
	long result = install_copy(self, filter, flags);

	return result == -ESRCH && !(flags & SECCOMP_FILTER_FLAG_NEW_LISTENER) ?
		       install_copy(self, filter, flags & ~SECCOMP_FILTER_FLAG_TSYNC_ESRCH) :
		       result;
}

/* The kernel synchronises by kinship, and sees none between copies. So after a copy the runtime
 * does it, one kernel thread after another. */
static long install_on_each(struct thread *self, struct filter *filter, long flags)
{
	const bool no_new_privileges = has_no_new_privileges();
	struct dissent dissent = { filter, 0 };
	const long alone[6] = { ARG(self, 0), flags & ~SYNC_FLAGS, ARG(self, 2) };

	if (!filter_passes(filter->earlier, SYS_seccomp, alone))
		return install_at_once(self, filter, flags);
	kthread_run_on_some(is_other, note_dissent, &dissent);
	if (dissent.tid)
		return dissent.tid;
	long result = install_copy(self, filter, flags & ~SYNC_FLAGS);

	if (result)
		return result;
	STORE(&known_filters.call_has_worked, true, relaxed);
	result = seccomp_copy_to_some(is_other, filter, no_new_privileges);
	return !result || result == -ESRCH ? 0 : PARTLY_INSTALLED; /* one may end meanwhile */
}

/* The kernel sees no kinship in the copies that a child may have taken. */
static long install_despite_children(struct thread *self, struct filter *filter, long flags)
{
	long result = install_at_once(self, filter, flags);
	bool may_be_for_copies = result > 0 && !filter->has_listener &&
				 LOAD(&known_filters.child_has_copies, relaxed) &&
				 !is_leaving(result);

	return may_be_for_copies ? install_on_each(self, filter, flags) : result;
}

void seccomp_announce(struct filter *filter)
{
	STORE(&known_filters.coming, filter, seq_cst);
	stops_precede_filter();
	kicks_await_checked_calls();
}

static long install_on_all(struct thread *self, struct filter *filter, long flags)
{
	/* Copies cannot share a listener. */
	bool by_copies =
		LOAD(&known_filters.copied, relaxed) && !(flags & SECCOMP_FILTER_FLAG_NEW_LISTENER);
	long (*attempt)(struct thread *, struct filter *, long) =
		by_copies ? install_on_each : install_despite_children;
	unsigned attempts = 0;
	long result;

	kthreads_expect_end_of_dispatch(filter->forbids_dispatch);
	seccomp_announce(filter_retain(filter));
	const int64_t began = clock_now();

	/* A joined thread's carrier lingers for longer than the thread would have. */
	while (!has_worked(result = attempt(self, filter, flags), flags) &&
	       is_worth_awaiting(result, began))
		backoff(&attempts);
	if (has_worked(result, flags))
		STORE(&known_filters.common, filter, release);
	STORE(&known_filters.coming, NULL, release);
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

	if (LOAD(&known_filters.copied, relaxed) && threads_alive() == 1)
		flags &= ~SYNC_FLAGS;
	if (flags & SECCOMP_FILTER_FLAG_TSYNC && draft->filter->lacks)
		say("a seccomp filter for all threads must allow %s", draft->filter->lacks);
	else if (!filter_passes(draft->filter, SYS_rt_sigreturn, (const long[6]){ 0 }))
		say("a thread's seccomp filter must allow rt_sigreturn");
	if (draft->filter->forbids_kicking && !EXCHANGE(&kicks_may_fail, true, seq_cst))
		poll_sets_ring();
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
		STORE(&known_filters.call_has_worked, true, relaxed);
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
	seccomp_begin_guarding();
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
	       rights->filter == seccomp_common_filter() && !LOAD(&known_filters.copied, relaxed);
}

void seccomp_begin_installing(void)
{
	for (unsigned attempts = 0; EXCHANGE(&known_filters.installing, true, acquire);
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
	seccomp_begin_installing();
	result = add_filter(self, strict ? NULL : &given, by_prctl ? 0 : (unsigned)ARG(self, 1),
			    only_filtered);
	const struct rights *rights = rights_of(kthread_self());

	if (only_filtered) /* each attempt has a new origin, though it may fail or be restarted */
		kthread_self()->state.origin = rights ? rights->filtered_origin : 0;
	bool rejoins = is_like_first_class();

	seccomp_end_installing();
	if (!rejoins || !rights_rejoin_first_class())
		rights_hold(self);
	return result;
}
