#include "sched/kernel/roster.h"

#include "arch/bases.h"
#include "base/clock.h"
#include "base/memory.h"
#include "numa/topology.h"

enum { SIGNAL_STACK_BYTES = KTHREAD_MAPPING_BYTES / 2 };

/* A tracer that leaves can swallow a kick, so whoever waits for one sends it again. */
#define KICK_PATIENCE (100 * MILLISECOND)
/* Where threads come and go, a record is wanted again before this. */
#define RETIREMENT_DELAY (50 * MILLISECOND)

enum { RETIRED_AT_ONCE = 128 }; /* signals wait meanwhile */

/* The lock is held over clone and over remote calls, so that a remote call misses no kernel thread.
 */
static PER_ACTIVATION struct {
	LOCK(roster) lock;
	struct kthread *ending; /* still on the roster, and perhaps on their stacks */
	struct kthread *unused;
	char *fresh;
	unsigned fresh_left;
	struct kthread *_Atomic keeper;
	_Atomic bool has_ended; /* the keeper knows that there are some to retire */
	/* The keeper's own: */
	struct kthread *retiring;
	int64_t retire_at;
} roster;

PER_ACTIVATION struct kthread *_Atomic kthread_models[MOST_CLASSES];

static char *stacks_of(struct kthread *k)
{
	return (char *)k->cpu.stack - KTHREAD_STACKS_BYTES;
}

static void drop_stacks(struct kthread *k)
{
	if (!k->cpu.stack)
		return;
	if (stacks_of(k) + KTHREAD_MAPPING_BYTES == (char *)k) {
		pages_release(stacks_of(k), KTHREAD_MAPPING_BYTES);
	} else {
		pages_unmap(stacks_of(k), KTHREAD_MAPPING_BYTES);
		k->cpu.stack = NULL;
	}
}

static bool ensure_stacks(struct kthread *k)
{
	char *stacks = k->cpu.stack ? NULL : pages_map(KTHREAD_MAPPING_BYTES);

	if (stacks)
		k->cpu.stack = stacks + KTHREAD_STACKS_BYTES;
	return k->cpu.stack;
}

/* The roster is in the order of age, so that a record's return cannot lead a walk back. */
static struct kthread *_Atomic *place_of_locked(struct kthread *k)
{
	ASSERT_LOCKED(&roster.lock);
	do
		k = k->newer;
	while (k && !k->on_roster);
	return k ? &k->next : &kthread_roster;
}

static void enrol_locked(struct kthread *k)
{
	ASSERT_LOCKED(&roster.lock);
	struct kthread *_Atomic *place = place_of_locked(k);

	STORE(&k->next, LOAD(place, relaxed), release);
	STORE(place, k, release);
	k->on_roster = true;
}

/* Takes a few off the roster. Each keeps its `next`, for a walk that stands on it. */
static void retire_some_locked(void)
{
	ASSERT_LOCKED(&roster.lock);
	struct kthread **at = &roster.ending, *k;

	for (unsigned left = RETIRED_AT_ONCE; left && (k = *at);) {
		if (LOAD(&k->tid, acquire)) {
			at = &k->next_unused;
			continue;
		}
		*at = k->next_unused;
		STORE(place_of_locked(k), LOAD(&k->next, relaxed), release);
		k->on_roster = false;
		k->next_unused = roster.retiring;
		roster.retiring = k;
		left--;
	}
}

int64_t kthread_retire_ended(int64_t now)
{
	STORE(&roster.keeper, kthread_self(), seq_cst);
	if (!LOAD(&roster.has_ended, seq_cst))
		return NEVER;
	if (!roster.retire_at)
		roster.retire_at = now + RETIREMENT_DELAY;
	if (now < roster.retire_at)
		return roster.retire_at;
	if (!lock_try(&roster.lock)) /* its holder may be waiting for the caller */
		return now + MILLISECOND;
	for (struct kthread *k; (k = roster.retiring); roster.unused = k) {
		roster.retiring = k->next_unused;
		k->next_unused = roster.unused;
	}
	retire_some_locked();
	bool goes_on = roster.ending || roster.retiring;

	STORE(&roster.has_ended, goes_on, seq_cst);
	unlock(&roster.lock);
	if (!roster.retiring) {
		roster.retire_at = goes_on ? now + RETIREMENT_DELAY : 0;
		return goes_on ? roster.retire_at : NEVER;
	}
	for (struct kthread *k = roster.retiring; k; k = k->next_unused)
		drop_stacks(k);
	return now;
}

void kthread_drop_idle_stacks(void)
{
	lock(&roster.lock);
	for (struct kthread *k = roster.ending; k; k = k->next_unused)
		if (!LOAD(&k->tid, acquire))
			drop_stacks(k);
	unlock(&roster.lock);
}

static struct kthread *take_packed(void)
{
	enum { IN_BLOCK = 128 };
	const size_t stride = ALIGN_UP(sizeof(struct kthread), 64); /* whole cache lines */

	lock(&roster.lock);
	if (!roster.fresh_left && (roster.fresh = pages_map(IN_BLOCK * stride)))
		roster.fresh_left = IN_BLOCK;
	char *record = roster.fresh_left ? roster.fresh + --roster.fresh_left * stride : NULL;

	unlock(&roster.lock);
	return (struct kthread *)record;
}

/* Those that start with the process get pages of their own, on the node where they are made. The
 * rest lie close together, since a record outlasts its stacks. */
static struct kthread *allocate_record(void)
{
	if (arch_active)
		return take_packed();
	char *block = pages_map(KTHREAD_MAPPING_BYTES + sizeof(struct kthread));
	struct kthread *k = block ? (struct kthread *)(block + KTHREAD_MAPPING_BYTES) : NULL;

	if (k)
		k->cpu.stack = block + KTHREAD_STACKS_BYTES;
	return k;
}

static struct kthread *make_record(void)
{
	struct kthread *k = allocate_record();

	if (!k)
		return NULL;
	k->cpu.self = &k->cpu;
	lock(&roster.lock);
	k->older = LOAD(&kthread_records, relaxed);
	if (k->older)
		k->older->newer = k;
	STORE(&kthread_records, k, release);
	enrol_locked(k);
	unlock(&roster.lock);
	return k;
}

static void give_back_locked(struct kthread *k)
{
	ASSERT_LOCKED(&roster.lock);
	k->alive = false;
	k->next_unused = roster.ending;
	roster.ending = k;
}

struct kthread *kthread_new(enum kthread_role role)
{
	unsigned attempts = 0;

	lock(&roster.lock);
	struct kthread **from = roster.ending ? &roster.ending : &roster.unused, *k = *from;

	if (k)
		*from = k->next_unused;
	if (k && !k->on_roster)
		enrol_locked(k);
	unlock(&roster.lock);
	if (!k && !(k = make_record()))
		return NULL;
	while (LOAD(&k->tid, acquire)) /* its last user is still on the stack */
		backoff(&attempts);
	if (!ensure_stacks(k)) {
		lock(&roster.lock);
		give_back_locked(k);
		unlock(&roster.lock);
		return NULL;
	}
	memset(&k->tenant, 0, sizeof(k->tenant));
	memset(&k->promotion, 0, sizeof(k->promotion));
	STORE(&k->kicks.queue, false, relaxed);
	STORE(&k->kicks.unanswered, 0, relaxed);
	k->class = 0;
	k->is_spent = k->has_forked = false;
	k->sleeps = 0;
	memset(&k->stall_causes, 0, sizeof(k->stall_causes));
	k->role = role;
	return k;
}

static void settle_in(struct kthread *k)
{
	bases_settle(&k->cpu, stacks_of(k), SIGNAL_STACK_BYTES);
}

void kthread_adopt(struct kthread *k)
{
	settle_in(k);
	STORE(&k->tid, (pid_t)sys(SYS_gettid), relaxed);
	k->alive = true;
}

void kthread_exit(void)
{
	struct kthread *k = kthread_self();

	lock(&roster.lock);
	sys_sigmask(SIG_SETMASK, ALL_SIGNALS);
	if (LOAD(&k->tid, relaxed) == process_id) { /* the leader's record stays its own */
		sys(SYS_set_tid_address, &k->tid);
		k->alive = false;
	} else {
		give_back_locked(k);
	}
	unlock(&roster.lock);
	if (!EXCHANGE(&roster.has_ended, true, seq_cst) && LOAD(&roster.keeper, seq_cst))
		kthread_kick(LOAD(&roster.keeper, relaxed));
	for (;;)
		sys(SYS_exit, 0);
}

static void begin(void *record)
{
	struct kthread *k = record;

	settle_in(k);
	tls_use_blank();
	sys_sigmask(SIG_SETMASK, ~OPEN_SIGNALS);
	k->main(k);
	kthread_exit();
}

static PER_ACTIVATION _Atomic bool dispatch_is_ending;

bool kthread_may_dispatch(void)
{
	return !LOAD(&dispatch_is_ending, seq_cst) && arch_may_dispatch_syscalls();
}

long kthread_turn_on_dispatch(void *unused __attribute__((unused)))
{
	if (!arch_dispatch_syscalls(true))
		STORE(&kthread_self()->dispatches, true, relaxed);
	return 0;
}

static bool lacks_dispatch(struct kthread *k)
{
	return k->role != KTHREAD_SERVICE && !LOAD(&k->dispatches, relaxed);
}

/* A clone that has missed the flag is on the roster by the time that the walk has the lock. */
void kthreads_expect_end_of_dispatch(bool expect)
{
	STORE(&dispatch_is_ending, expect, seq_cst);
	if (expect)
		kthread_run_on_some(lacks_dispatch, kthread_turn_on_dispatch, NULL);
}

/* A filter may allow only the call that glibc makes, which is either of these. */
static long clone_as_allowed(struct kthread *k)
{
	const struct clone_args full = {
		.flags = KTHREAD_CLONE_FLAGS,
		.child_tid = (uintptr_t)&k->tid,
		.parent_tid = (uintptr_t)&k->tid,
		.stack = (uintptr_t)stacks_of(k),
		.stack_size = KTHREAD_STACKS_BYTES,
		.tls = tls_read(),
	};
	const long old[6] = { KTHREAD_CLONE_FLAGS, (long)k->cpu.stack, (long)&k->tid, (long)&k->tid,
			      (long)full.tls };
	const long new[6] = { (long)&full, CLONE_ARGS_SIZE_VER0 };

	if (sys_may(SYS_clone, old))
		return arch_clone(SYS_clone, old, begin, k, NULL);
	return sys_may(SYS_clone3, new) ? arch_clone(SYS_clone3, new, begin, k, NULL) : -ENOSYS;
}

/* On the parent, perhaps in its signal handler, while somebody holds the roster's lock. */
static long clone_here(void *record)
{
	struct kthread *self = kthread_self(), *k = record;

	if ((k->role == KTHREAD_CARRIER || k->role == KTHREAD_PROMOTED) && !kthread_may_dispatch())
		return -EAGAIN;
	k->result_for_all = self->result_for_all;
	k->state = self->state;
	STORE(&k->dispatches, false, relaxed);
	STORE(&k->phase, PHASE_FREE, relaxed);
	/* Until it has its own GS base, the child must take no signal. */
	sigbits mask = sys_sigmask(SIG_SETMASK, ALL_SIGNALS);
	long result = clone_as_allowed(k);

	sys_sigmask(SIG_SETMASK, mask);
	if (result > 0 && self->role == KTHREAD_CARRIER && !self->class)
		topology_unpin((pid_t)result);
	return MIN(result, 0);
}

/* A filter may forbid the signal. */
static long ask(struct kthread *k, struct remote_call *call)
{
	STORE(&k->remote_call, call, release);
	return kthread_kick(k);
}

/* `error` is what ask() returned. A filter may kill the kernel thread before it answers. */
static long await_answer(struct kthread *k, struct remote_call *call, long error)
{
	while (!LOAD(&call->done, acquire)) {
		struct timespec until = time_to_timespec(clock_now() + KICK_PATIENCE);

		if (!LOAD(&k->tid, acquire) ||
		    (error && EXCHANGE(&k->remote_call, NULL, relaxed))) {
			STORE(&k->remote_call, NULL, relaxed);
			return error ? error : -ESRCH;
		}
		await_peer(&call->done, false, &until);
		if (clock_now() >= time_from_timespec(until) && LOAD(&k->remote_call, relaxed))
			kthread_kick(k);
	}
	return call->result;
}

static long run_on_locked(struct kthread *k, long (*function)(void *), void *data)
{
	ASSERT_LOCKED(&roster.lock);
	struct remote_call call = { .function = function, .data = data };

	if (k == kthread_self())
		return function(data);
	return k->alive ? await_answer(k, &call, ask(k, &call)) : -ESRCH;
}

static struct kthread *model_locked(unsigned class)
{
	ASSERT_LOCKED(&roster.lock);
	struct kthread *model = LOAD(&kthread_models[class], acquire);

	return model && model->alive && model->class == class ? model : NULL;
}

/* The parent's lineage cannot change meanwhile: it is the caller, or runs no thread. */
static long start_and_unlock(struct kthread *parent, struct kthread *k,
			     void (*main)(struct kthread *))
{
	struct lineage *inherited = parent ? lineage_retain(LOAD(&parent->lineage, relaxed)) : NULL;
	struct lineage *earlier = EXCHANGE(&k->lineage, inherited, relaxed);
	struct lineage *earlier_table = k->own_descriptors;

	k->own_descriptors = parent ? lineage_retain(parent->own_descriptors) : NULL;
	k->main = main;
	long result = parent ? run_on_locked(parent, clone_here, k) : -ESRCH;

	k->alive = true;
	if (result)
		give_back_locked(k);
	unlock(&roster.lock);
	lineage_release(earlier);
	lineage_release(earlier_table);
	return result;
}

long kthread_start(struct kthread *k, void (*main)(struct kthread *))
{
	lock(&roster.lock);
	return start_and_unlock(kthread_self(), k, main);
}

long kthread_start_in_class(struct kthread *k, void (*main)(struct kthread *))
{
	lock(&roster.lock);
	return start_and_unlock(model_locked(k->class), k, main);
}

void kthread_restart_if_killed(struct kthread *k, void (*main)(struct kthread *))
{
	if (LOAD(&k->tid, relaxed))
		return;
	lock(&roster.lock);
	if (k->alive && !LOAD(&k->tid, acquire) && model_locked(k->class)) {
		k->main = main;
		run_on_locked(model_locked(k->class), clone_here, k);
	}
	unlock(&roster.lock);
}

long kthread_run_on(struct kthread *k, long (*function)(void *), void *data)
{
	lock(&roster.lock);
	long result = run_on_locked(k, function, data);

	unlock(&roster.lock);
	return result;
}

void kthreads_await_remote_call(void)
{
	lock(&roster.lock);
	unlock(&roster.lock);
}

/* Each has to wait for a CPU, so many are asked at once. */
void kthread_run_on_all(long (*function)(void *), void *data)
{
	enum { AT_ONCE = 32 };
	struct question {
		struct kthread *to;
		struct remote_call call;
		long error;
	} asked[AT_ONCE];

	lock(&roster.lock);
	for (struct kthread *k = kthread_first(); k;) {
		struct question *end = asked;

		for (; k && end < asked + AT_ONCE; k = k->next) {
			if (k == kthread_self() || !k->alive) {
				k->result_for_all = run_on_locked(k, function, data);
				continue;
			}
			*end = (struct question){ .to = k,
						  .call = { .function = function, .data = data } };
			end->error = ask(k, &end->call);
			end++;
		}
		for (struct question *q = asked; q < end; q++)
			q->to->result_for_all = await_answer(q->to, &q->call, q->error);
	}
	unlock(&roster.lock);
}

long kthread_run_on_some(bool (*chosen)(struct kthread *), long (*function)(void *), void *data)
{
	long failure = 0;

	lock(&roster.lock);
	for (struct kthread *k = kthread_first(); k; k = k->next) {
		long result = k->alive && chosen(k) ? run_on_locked(k, function, data) : 0;

		failure = sys_failed(result) && (!failure || failure == -ESRCH) ? result : failure;
	}
	unlock(&roster.lock);
	return failure;
}

static long end_here(void *unused __attribute__((unused)))
{
	return sys(SYS_exit, 0);
}

void kthread_end_others(void)
{
	struct remote_call call = { .function = end_here };
	unsigned attempts = 0;

	lock(&roster.lock);
	pages_begin_copy(); /* so that none ends with the list of mappings half changed */
	for (struct kthread *k = kthread_first(); k; k = k->next) {
		if (k == kthread_self())
			continue;
		STORE(&k->remote_call, &call, release);
		for (; LOAD(&k->tid, acquire); backoff(&attempts))
			kthread_kick(k);
	}
	pages_end_copy();
	unlock(&roster.lock);
}
