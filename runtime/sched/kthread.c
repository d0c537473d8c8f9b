#include "sched/kthread.h"

#include <sched.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "base/memory.h"
#include "numa/topology.h"

enum { STACK_BYTES = 96 * KIB, SIGNAL_STACK_BYTES = KTHREAD_STACKS_BYTES - STACK_BYTES };
enum { BELL_QUIET, BELL_RUNG, BELL_ASLEEP, BELL_IN_CALL = 4 };

/* A tracer that leaves can swallow a poke, so whoever waits for one sends it again. */
#define POKE_PATIENCE (100 * MILLISECOND)

struct kthread_errand {
	long (*function)(void *data);
	void *data;
	long result;
	_Atomic uint32_t done;
};

PER_ACTIVATION pid_t process_id;
PER_ACTIVATION _Atomic bool pokes_may_fail;
PER_ACTIVATION struct kthread *_Atomic kthread_roster;

/* The lock is held over clone and over errands, so that an errand misses no kernel thread. */
static PER_ACTIVATION struct {
	LOCK(roster) lock;
	struct kthread *unused;
} roster;

static struct kthread *map_record(enum kthread_role role)
{
	char *block = pages_map(SIGNAL_STACK_BYTES + STACK_BYTES + sizeof(struct kthread));

	if (!block)
		return NULL;
	struct kthread *k = (struct kthread *)(block + SIGNAL_STACK_BYTES + STACK_BYTES);

	k->cpu = (struct cpu){ .self = &k->cpu, .stack = k };
	k->role = role;
	lock(&roster.lock);
	k->next = LOAD(&kthread_roster, relaxed);
	STORE(&kthread_roster, k, release);
	unlock(&roster.lock);
	return k;
}

struct kthread *kthread_new(enum kthread_role role)
{
	unsigned attempts = 0;

	lock(&roster.lock);
	struct kthread *k = roster.unused;

	if (k)
		roster.unused = k->next_unused;
	unlock(&roster.lock);
	if (!k)
		return map_record(role);
	while (LOAD(&k->tid, acquire)) /* its last user is still on the stack */
		backoff(&attempts);
	memset(&k->promotion, 0, sizeof(k->promotion));
	k->role = role;
	return k;
}

static void give_back_locked(struct kthread *k)
{
	ASSERT_LOCKED(&roster.lock);
	k->alive = false;
	k->next_unused = roster.unused;
	roster.unused = k;
}

static void settle_in(struct kthread *k)
{
	stack_t signal_stack = {
		.ss_sp = (char *)k - STACK_BYTES - SIGNAL_STACK_BYTES,
		.ss_size = SIGNAL_STACK_BYTES,
	};

	cpu_install_visibly(&k->cpu);
	sys(SYS_sigaltstack, &signal_stack, NULL);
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
	pages_release((char *)k - STACK_BYTES - SIGNAL_STACK_BYTES, SIGNAL_STACK_BYTES);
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

static long clone_locked(struct kthread *k, void (*main)(struct kthread *))
{
	ASSERT_LOCKED(&roster.lock);
	struct kthread *self = kthread_self();
	const long args[6] = {
		CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM |
			CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID,
		(long)k->cpu.stack,
		(long)&k->tid,
		(long)&k->tid,
	};

	k->main = main;
	k->own_descriptors = self->own_descriptors;
	k->result_for_all = self->result_for_all;
	STORE(&k->phase, PHASE_FREE, relaxed);
	/* Until it has its own GS base, the child must take no signal. */
	sigbits mask = sys_sigmask(SIG_SETMASK, ALL_SIGNALS);
	long result =
		sys_may(SYS_clone, args) ? arch_clone(SYS_clone, args, begin, k, NULL) : -ENOSYS;

	sys_sigmask(SIG_SETMASK, mask);
	if (result > 0 && self->role == KTHREAD_CARRIER)
		topology_unpin((pid_t)result);
	return MIN(result, 0);
}

long kthread_start(struct kthread *k, void (*main)(struct kthread *))
{
	struct lineage *inherited = lineage_retain(LOAD(&kthread_self()->lineage, relaxed));

	lineage_release(EXCHANGE(&k->lineage, inherited, relaxed));
	lock(&roster.lock);
	long result = clone_locked(k, main);

	k->alive = true;
	if (result)
		give_back_locked(k);
	unlock(&roster.lock);
	return result;
}

void kthread_restart_if_killed(struct kthread *k, void (*main)(struct kthread *))
{
	if (LOAD(&k->tid, relaxed))
		return;
	lock(&roster.lock);
	if (k->alive && !LOAD(&k->tid, acquire))
		clone_locked(k, main);
	unlock(&roster.lock);
}

void kthread_set_name(const char *name)
{
	sys(SYS_prctl, PR_SET_NAME, name);
}

struct kthread *kthread_first(void)
{
	return LOAD(&kthread_roster, acquire);
}

void kthread_sleep(struct kthread *self, int64_t deadline)
{
	struct timespec until = time_to_timespec(deadline);
	uint32_t quiet = BELL_QUIET;

	if (CAS(&self->doorbell, &quiet, BELL_ASLEEP))
		sys_futex_wait(&self->doorbell, BELL_ASLEEP, deadline == NEVER ? NULL : &until);
	EXCHANGE(&self->doorbell, BELL_QUIET, seq_cst);
}

long kthread_sleep_in_call(struct kthread *self, long number, const long args[6])
{
	uint32_t quiet = BELL_QUIET;
	long result = -EINTR;

	if (unlikely(!sys_may(number, args)))
		return -ENOSYS;
	kthread_await_poke(self); /* or no ring would send another */
	if (CAS(&self->doorbell, &quiet, BELL_IN_CALL))
		result = arch_syscall_interruptible(number, args,
						    (_Atomic uint8_t *)&self->doorbell, BELL_RUNG);
	EXCHANGE(&self->doorbell, BELL_QUIET, seq_cst);
	return result;
}

void kthread_ring(struct kthread *k)
{
	uint32_t bell = EXCHANGE(&k->doorbell, BELL_RUNG, seq_cst);

	if (bell == BELL_ASLEEP)
		sys_futex_wake(&k->doorbell);
	else if (bell == BELL_IN_CALL)
		kthread_poke_politely(k);
}

long kthread_poke(struct kthread *k)
{
	long result = 0;

	FETCH(add, &k->pokes.begun, 1, seq_cst);
	if (LOAD(&k->pokes.deferring, seq_cst))
		STORE(&k->pokes.deferred, true, seq_cst);
	else
		result = sys(SYS_tgkill, process_id, LOAD(&k->tid, relaxed), POKE_SIGNAL);
	FETCH(add, &k->pokes.sent, 1, seq_cst);
	return result;
}

bool kthread_poke_politely(struct kthread *k)
{
	uint8_t phase = PHASE_FREE;

	if (!CAS(&k->phase, &phase, PHASE_POKED))
		return false;
	if (likely(!kthread_poke(k)))
		return true;
	phase = PHASE_POKED; /* nothing will arrive to free it */
	CAS(&k->phase, &phase, PHASE_FREE);
	return false;
}

void kthread_await_poke(struct kthread *self)
{
	enum { ATTEMPTS_UNTIL_LOST = 256 };

	for (unsigned attempts = 0; LOAD(&self->phase, relaxed) == PHASE_POKED; backoff(&attempts))
		if (attempts % ATTEMPTS_UNTIL_LOST == ATTEMPTS_UNTIL_LOST - 1)
			kthread_poke(self);
}

void kthread_answer_poke(struct kthread *self)
{
	struct kthread_errand *errand = EXCHANGE(&self->errand, NULL, acquire);
	uint8_t phase = PHASE_POKED;

	CAS(&self->phase, &phase, PHASE_FREE);
	if (errand) {
		errand->result = errand->function(errand->data);
		STORE(&errand->done, true, release);
		sys_futex_wake(&errand->done);
	}
}

static long run_on_locked(struct kthread *k, long (*function)(void *), void *data)
{
	ASSERT_LOCKED(&roster.lock);
	struct kthread_errand errand = { .function = function, .data = data };

	if (k == kthread_self())
		return function(data);
	if (!k->alive)
		return -ESRCH;
	STORE(&k->errand, &errand, release);
	/* A filter may forbid the signal, or kill the kernel thread before it answers. */
	long error = kthread_poke(k);

	while (!LOAD(&errand.done, acquire)) {
		struct timespec until = time_to_timespec(clock_now() + POKE_PATIENCE);

		if (!LOAD(&k->tid, acquire) || (error && EXCHANGE(&k->errand, NULL, relaxed))) {
			STORE(&k->errand, NULL, relaxed);
			return error ? error : -ESRCH;
		}
		sys_futex_wait(&errand.done, false, &until);
		if (clock_now() >= time_from_timespec(until) && LOAD(&k->errand, relaxed))
			kthread_poke(k);
	}
	return errand.result;
}

long kthread_run_on(struct kthread *k, long (*function)(void *), void *data)
{
	lock(&roster.lock);
	long result = run_on_locked(k, function, data);

	unlock(&roster.lock);
	return result;
}

void kthread_run_on_all(long (*function)(void *), void *data)
{
	lock(&roster.lock);
	for (struct kthread *k = kthread_first(); k; k = k->next)
		k->result_for_all = run_on_locked(k, function, data);
	unlock(&roster.lock);
}

long kthread_run_on_some(bool (*chosen)(struct kthread *), long (*function)(void *), void *data)
{
	long failure = 0;

	lock(&roster.lock);
	for (struct kthread *k = kthread_first(); k; k = k->next) {
		long result = k->alive && chosen(k) ? run_on_locked(k, function, data) : 0;

		failure = sys_failed(result) ? result : failure;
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
	struct kthread_errand errand = { .function = end_here };
	unsigned attempts = 0;

	lock(&roster.lock);
	pages_begin_copy(); /* so that none ends with the list of mappings half changed */
	for (struct kthread *k = kthread_first(); k; k = k->next) {
		if (k == kthread_self())
			continue;
		STORE(&k->errand, &errand, release);
		for (; LOAD(&k->tid, acquire); backoff(&attempts))
			kthread_poke(k);
	}
	pages_end_copy();
	unlock(&roster.lock);
}

uint64_t counter_total(enum counter counter)
{
	uint64_t total = 0;

	for (struct kthread *k = kthread_first(); k; k = k->next)
		total += LOAD(&k->counters.values[counter], relaxed);
	return total;
}
