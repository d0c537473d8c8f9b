#include "syscall/thread/rights.h"

#include <linux/nsfs.h>
#include <sys/prctl.h>

#include "base/memory.h"
#include "base/text.h"
#include "sched/kernel/keeper.h"
#include "sched/kernel/promote.h"
#include "sched/kernel/roster.h"
#include "syscall/thread/calls.h"
#include "syscall/thread/clone.h"
#include "syscall/thread/seccomp.h"

#define SPACES \
	(CLONE_FS | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP)

static PER_ACTIVATION struct {
	LOCK(rights) lock;
	/* Goes up after threads_alive() and down before it, so it is never too high. */
	_Atomic int count;
	_Atomic uint64_t spaces_changes;
	bool following, has_reported;
	bool has_given_up;     /* at any time, something other than the gaining of new privileges */
	struct rights runtime; /* what the other kernel threads have, once they follow */
} holders;

static size_t groups_size(size_t count)
{
	return sizeof(struct groups) + count * sizeof(gid_t);
}

static void destroy_groups(struct lineage *groups)
{
	memory_free(groups, groups_size(((struct groups *)groups)->count));
}

static void replace_groups(struct rights *rights, struct groups *groups)
{
	lineage_release((struct lineage *)rights->groups);
	rights->groups = groups;
}

static void destroy(struct lineage *lineage)
{
	struct rights *rights = (struct rights *)lineage;

	filter_release(rights->filter);
	replace_groups(rights, NULL);
	memory_free(rights, sizeof(*rights));
}

static long read_first_rights(void *into)
{
	struct rights *rights = into;

	memset(&rights->ids, -1, sizeof(rights->ids));
	memset(&rights->capabilities, -1, sizeof(rights->capabilities));
	ids_read(&rights->ids);
	capabilities_read(&rights->capabilities);
	return 0;
}

struct rights *rights_draft(void)
{
	struct rights *now = rights_of(kthread_self()), *draft = memory_alloc(sizeof(*draft));
	const size_t header = sizeof(struct lineage); /* which others are counting in */

	if (!draft)
		return NULL;
	lock(&holders.lock);
	if (now)
		memcpy((char *)draft + header, (char *)now + header, sizeof(*draft) - header);
	else
		read_first_rights(draft);
	draft->lineage = (struct lineage){ 1, destroy };
	filter_retain(draft->filter);
	lineage_retain((struct lineage *)draft->groups);
	unlock(&holders.lock);
	return draft;
}

struct rights *rights_exchange(struct rights *rights)
{
	lock(&holders.lock);
	struct lineage *before =
		EXCHANGE(&kthread_self()->lineage, (struct lineage *)rights, seq_cst);

	unlock(&holders.lock);
	return (struct rights *)before;
}

long rights_keep_first(long (*function)(void *data), void *data)
{
	lock(&holders.lock);
	long result = holders.has_given_up ? -EPERM : function(data);

	unlock(&holders.lock);
	return result;
}

static bool is_holder(struct kthread *k)
{
	return LOAD(&k->promotion.holds_rights, acquire);
}

/* The other promoted kernel threads, and classes without rights, are on their way out. */
static bool serves(struct kthread *k)
{
	return k->role == KTHREAD_PROMOTED ? k == promote_leader() && !is_holder(k) : !k->class;
}

static bool have_same_ids(const struct rights *a, const struct rights *b)
{
	if (memcmp(&a->ids, &b->ids, sizeof(a->ids)) != 0)
		return false;
	if (!a->groups || !b->groups)
		return a->groups == b->groups;
	return a->groups->count == b->groups->count &&
	       !memcmp(a->groups->list, b->groups->list, a->groups->count * sizeof(gid_t));
}

/* What the runtime still has and no holder so far does. */
struct surplus {
	struct capabilities capabilities;
	struct drops drops;
	bool ids, filter, one_filter;
	struct kthread *model;
};

static void deduct(struct surplus *surplus, const struct rights *held)
{
	const struct rights *runtime = &holders.runtime;

	surplus->capabilities.effective &= ~held->capabilities.effective;
	surplus->capabilities.permitted &= ~held->capabilities.permitted;
	surplus->capabilities.inheritable &= ~held->capabilities.inheritable;
	surplus->drops.bounding &= held->drops.bounding;
	surplus->drops.ambient &= held->drops.ambient;
	surplus->drops.secure_bits &= held->drops.secure_bits;
	surplus->drops.spaces &= held->drops.spaces;
	surplus->drops.others &= held->drops.others;
	surplus->ids &= !have_same_ids(held, runtime);
	if (held->spaces_version == runtime->spaces_version)
		surplus->drops.spaces = 0;
	surplus->filter &= held->filter != runtime->filter &&
			   filter_depth(held->filter) > filter_depth(seccomp_common_filter());
	surplus->one_filter &= held->filter == rights_of(surplus->model)->filter;
}

static bool needs_replay(const struct surplus *surplus)
{
	const struct capabilities *extra = &surplus->capabilities;
	const struct drops *drops = &surplus->drops;

	return surplus->ids || extra->effective || extra->permitted || extra->inheritable ||
	       drops->bounding || drops->ambient || drops->secure_bits || drops->spaces ||
	       drops->others;
}

static struct surplus find_surplus_locked(void)
{
	ASSERT_LOCKED(&holders.lock);
	const struct drops *done = &holders.runtime.drops;
	struct surplus surplus = {
		.capabilities = holders.runtime.capabilities,
		.drops = { ~done->bounding, ~done->ambient, ~done->secure_bits, SPACES,
			   ~done->others },
		.ids = true,
		.filter = true,
		.one_filter = true,
	};

	for (struct kthread *k = kthread_first(); k && (needs_replay(&surplus) || surplus.filter);
	     k = k->next) {
		if (!is_holder(k))
			continue;
		surplus.model = surplus.model ? surplus.model : k;
		deduct(&surplus, rights_of(k));
	}
	return surplus;
}

static void report(const char *what, long error)
{
	if (error && !holders.has_reported)
		say("its own kernel threads cannot give up %s as the program has (errno %ld)", what,
		    -error);
	holders.has_reported |= error != 0;
}

static void give_up_locked(const struct surplus *surplus)
{
	ASSERT_LOCKED(&holders.lock);
	struct rights *runtime = &holders.runtime;
	const struct rights *model = rights_of(surplus->model);
	struct surplus rest = *surplus;

	rest.drops.others &= ~(uint64_t)DROP_NEW_PRIVILEGES;
	holders.has_given_up |= needs_replay(&rest);
	runtime->capabilities.effective &= ~surplus->capabilities.effective;
	runtime->capabilities.permitted &= ~surplus->capabilities.permitted;
	runtime->capabilities.inheritable &= ~surplus->capabilities.inheritable;
	runtime->drops.bounding |= surplus->drops.bounding;
	runtime->drops.ambient |= surplus->drops.ambient;
	runtime->drops.secure_bits |= surplus->drops.secure_bits;
	runtime->drops.others |= surplus->drops.others;
	if (surplus->drops.spaces)
		runtime->spaces_version = model->spaces_version;
	if (surplus->ids) {
		runtime->ids = model->ids;
		replace_groups(runtime,
			       (struct groups *)lineage_retain((struct lineage *)model->groups));
	}
	struct replay replay = { runtime->capabilities, surplus->drops, surplus->ids ? model : NULL,
				 LOAD(&surplus->model->tid, relaxed), "rights" };
	/* A change of ids clears this for the whole process. */
	bool dumpable = sys(SYS_prctl, PR_GET_DUMPABLE) == 1;
	long error = kthread_run_on_some(serves, rights_replay, &replay);

	if (dumpable && surplus->ids)
		sys(SYS_prctl, PR_SET_DUMPABLE, 1);
	report(replay.failed, error);
}

static void follow_locked(void)
{
	ASSERT_LOCKED(&holders.lock);
	if (!holders.following && keeper_run(read_first_rights, &holders.runtime)) {
		report("rights", -ENOSYS);
		return;
	}
	holders.following = true;

	struct surplus surplus = find_surplus_locked();

	if (surplus.model && needs_replay(&surplus))
		give_up_locked(&surplus);
	if (!surplus.model || !surplus.filter)
		return;
	struct filter *filter = rights_of(surplus.model)->filter;

	filter_release(holders.runtime.filter);
	holders.runtime.filter = filter_retain(filter);
	report("syscalls",
	       seccomp_extend(filter, surplus.one_filter ? surplus.model : NULL, serves));
}

static bool all_are_holders(void)
{
	return LOAD(&holders.count, seq_cst) &&
	       LOAD(&holders.count, seq_cst) == (int)threads_alive();
}

static void follow_if_all_are_holders(void)
{
	/* A kernel thread that cannot wait or wake must leave this to a later change. */
	if (likely(!all_are_holders()) || (seccomp_filter() && seccomp_filter()->forbids_waking))
		return;
	lock(&holders.lock);
	if (all_are_holders())
		follow_locked();
	unlock(&holders.lock);
}

void rights_hold(struct thread *self)
{
	if (!rights_of(kthread_self()))
		return;
	lock(&holders.lock);
	if (!EXCHANGE(&promotion_of(self)->holds_rights, true, release))
		FETCH(add, &holders.count, 1, seq_cst);
	unlock(&holders.lock);
	follow_if_all_are_holders();
}

static void stop_holding_locked(bool is_counted)
{
	ASSERT_LOCKED(&holders.lock);
	if (EXCHANGE(&kthread_self()->promotion.holds_rights, false, release) || is_counted)
		FETCH(sub, &holders.count, 1, seq_cst);
}

static void stop_holding(bool is_counted)
{
	lock(&holders.lock);
	stop_holding_locked(is_counted);
	unlock(&holders.lock);
}

void rights_release(void)
{
	lock(&holders.lock);
	STORE(&kthread_self()->promotion.holds_rights, false, release);
	unlock(&holders.lock);
	if (!thread_self()) /* a model, which may have outlasted its last member */
		follow_if_all_are_holders();
}

bool rights_rejoin_first_class(void)
{
	struct kthread *k = kthread_self();

	lock(&holders.lock);
	/* The runtime never takes back the capabilities that seteuid() restores. */
	bool rejoins = !holders.following ||
		       !memcmp(&holders.runtime.capabilities, &rights_of(k)->capabilities,
			       sizeof(struct capabilities));

	if (rejoins) {
		holders.following = false; /* nobody notes this thread's set*id calls any more */
		stop_holding_locked(false);
	}
	unlock(&holders.lock);
	if (!rejoins)
		return false;
	lineage_release((struct lineage *)rights_exchange(NULL));
	k->state.origin = 0;
	return true;
}

void rights_forget(void)
{
	if (!rights_of(kthread_self()) || kthread_self()->class) /* then it has them */
		return;
	stop_holding(false); /* it may have been killed on its way to being one */
	lineage_release((struct lineage *)rights_exchange(NULL));
}

static void note_groups(struct rights *draft)
{
	long count = sys(SYS_getgroups, 0, NULL);
	struct groups *groups = count < 0 ? NULL : memory_alloc(groups_size(count));

	if (!groups)
		return;
	*groups = (struct groups){ { 1, destroy_groups }, count };
	sys(SYS_getgroups, count, groups->list);
	replace_groups(draft, groups);
}

static void note_prctl(struct drops *drops, const long args[6])
{
	int option = (int)args[0];

	if (option == PR_SET_NO_NEW_PRIVS)
		drops->others |= DROP_NEW_PRIVILEGES;
	else if (option == PR_CAPBSET_DROP)
		drops->bounding |= 1UL << args[1];
	else if (option == PR_SET_SECUREBITS)
		drops->secure_bits = args[1];
	else if (option == PR_CAP_AMBIENT && args[1] == PR_CAP_AMBIENT_RAISE)
		drops->ambient &= ~(1UL << args[2]);
	else if (option == PR_CAP_AMBIENT)
		drops->ambient |= args[1] == PR_CAP_AMBIENT_LOWER ? 1UL << args[2] : ~0UL;
}

long rights_spaces_named(struct thread *self)
{
	long kind = INT_ARG(self, 1) ?: sys(SYS_ioctl, INT_ARG(self, 0), NS_GET_NSTYPE);

	return MAX(kind, 0);
}

static void note_spaces(struct rights *draft, uint64_t left)
{
	/* Entering a mount namespace changes the root. */
	draft->has_own_root |= (left & CLONE_NEWNS) != 0;
	draft->drops.spaces |= (left & SPACES) | (left & CLONE_NEWNS ? CLONE_FS : 0);
	draft->spaces_version = FETCH(add, &holders.spaces_changes, 1, relaxed) + 1;
}

static void note_change(struct rights *draft, struct thread *self)
{
	long call = self->call;

	if (call == SYS_prctl) {
		note_prctl(&draft->drops, self->context.args);
	} else if (call == SYS_landlock_restrict_self) {
		draft->drops.others |= INT_ARG(self, 0) < 0 ? 0 : DROP_BY_LANDLOCK;
	} else if (call == SYS_keyctl) {
		draft->drops.others |= DROP_SESSION_KEYRING;
	} else if (call == SYS_unshare) {
		draft->has_own_root |= (ARG(self, 0) & CLONE_FS) != 0;
		note_spaces(draft, ARG(self, 0) & ~CLONE_FS);
	} else if (call == SYS_chroot) {
		note_spaces(draft, CLONE_FS);
	} else if (call == SYS_setns) {
		note_spaces(draft, rights_spaces_named(self));
	} else if (call == SYS_setgroups) {
		note_groups(draft);
	} else {
		if (call == SYS_setuid || call == SYS_setreuid || call == SYS_setresuid)
			draft->ids.user[ID_FILES] = -1;
		else if (call == SYS_setgid || call == SYS_setregid || call == SYS_setresgid)
			draft->ids.group[ID_FILES] = -1;
		else if (call != SYS_capset)
			(call == SYS_setfsuid ? draft->ids.user : draft->ids.group)[ID_FILES] =
				sys(call, -1);
		ids_read(&draft->ids);
		capabilities_read(&draft->capabilities);
	}
}

void rights_note_common_change(struct thread *self)
{
	if (!rights_of(kthread_self()))
		return;
	/* Whoever shares the record has had the same change. */
	lock(&holders.lock);
	note_change(rights_of(kthread_self()), self);
	unlock(&holders.lock);
	follow_if_all_are_holders();
}

/* False if a call on credentials has left them as they were. */
static bool note_if_changed(struct rights *draft, struct thread *self, long result)
{
	const struct capabilities before = draft->capabilities;
	long call = self->call;

	note_change(draft, self);
	if ((call != SYS_capset && call != SYS_setfsuid && call != SYS_setfsgid) ||
	    !capabilities_read(&draft->capabilities) ||
	    memcmp(&before, &draft->capabilities, sizeof(before)) != 0)
		return true;
	/* The other two return the earlier id. */
	return call != SYS_capset &&
	       (call == SYS_setfsuid ? draft->ids.user : draft->ids.group)[ID_FILES] !=
		       (uint32_t)result;
}

long call_changing_rights(struct thread *self, enum counter reason,
			  long (*handler)(struct thread *))
{
	pid_t id = LOAD(&self->id, relaxed);
	long result = thread_promote_for_call(self, id, reason);

	if (result < 0)
		return result;
	struct rights *draft = rights_draft();

	result = draft ? handler(self) : -ENOMEM;
	if (!sys_failed(result) && note_if_changed(draft, self, result)) {
		bool only_filtered = rights_are_only_filtered() && self->call == SYS_prctl &&
				     INT_ARG(self, 0) == PR_SET_NO_NEW_PRIVS;

		thread_promote(self, reason);
		draft->filtered_origin = only_filtered ? kthread_self()->state.origin : 0;
		draft = rights_exchange(draft);
		rights_hold(self);
	}
	lineage_release((struct lineage *)draft);
	thread_end_promoted_call(id);
	return result;
}

long call_thread_clone(struct thread *self)
{
	struct clone_request request;
	bool is_thread = unlikely(rights_of(kthread_self())) &&
			 !clone_parse(&self->context, self->call, &request, user_copy) &&
			 request.flags & CLONE_THREAD;
	long result = call_clone(self);

	if (is_thread && result > 0) {
		lock(&holders.lock);
		FETCH(add, &holders.count, 1, seq_cst);
		unlock(&holders.lock);
		follow_if_all_are_holders();
	}
	return result;
}

long call_thread_exit(struct thread *self)
{
	if (unlikely(rights_of(kthread_self())))
		stop_holding(true);
	STORE(&kthread_self()->ends_thread, true, relaxed);
	long step = call_exit(self);

	if (unlikely(LOAD(&holders.count, seq_cst)))
		follow_if_all_are_holders();
	STORE(&kthread_self()->ends_thread, false, release);
	return step;
}
