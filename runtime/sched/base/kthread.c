#include "sched/base/kthread.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/memory.h"
#include "sched/base/hooks.h"

PER_ACTIVATION pid_t process_id;
PER_ACTIVATION_TABLE struct latency_record latency_records[LATENCY_RECORDS];
PER_ACTIVATION _Atomic bool kicks_may_fail, kicks_have_merged;
PER_ACTIVATION struct kthread *_Atomic kthread_roster;
PER_ACTIVATION struct kthread *_Atomic kthread_records;

/* Programs mostly ask about other processes, which the kernel tells sooner than a long walk. */
struct kthread *kthread_find(pid_t tid)
{
	enum { LONG_WALK = 64 };
	struct kthread *k = kthread_first();

	for (unsigned steps = 1; k && LOAD(&k->tid, relaxed) != tid; k = k->next)
		if (steps++ == LONG_WALK && sys(SYS_tgkill, process_id, tid, 0) == -ESRCH)
			return NULL;
	return k;
}

bool kthread_has_child(void)
{
	siginfo_t unused;

	return sys(SYS_waitid, P_ALL, 0, &unused,
		   WEXITED | WNOHANG | WNOWAIT | __WALL | __WNOTHREAD) != -ECHILD;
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
	struct timespec until = time_to_timespec(time_add(deadline, clock_lag()));
	uint32_t quiet = BELL_QUIET;

	self->sleeps++;
	if (CAS(&self->doorbell, &quiet, BELL_ASLEEP))
		sys_futex_wait(&self->doorbell, BELL_ASLEEP, deadline == NEVER ? NULL : &until);
	EXCHANGE(&self->doorbell, BELL_QUIET, seq_cst);
}

long kthread_sleep_in_call(struct kthread *self, long number, const long args[6])
{
	uint32_t quiet = BELL_QUIET;
	long result = -EINTR;

	kthread_await_kick(self); /* or no ring would send another */
	if (unlikely(!sys_may(number, args)))
		return -ENOSYS;
	self->sleeps++;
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
		kthread_kick_politely(k);
}

/* Queued kicks count against the user's RLIMIT_SIGPENDING, so they merge here. The handler clears
 * the count before it looks, so one that is yet to arrive serves the caller too. */
static bool merges_with_queued(struct kthread *k)
{
	if (!FETCH(add, &k->kicks.unanswered, 1, seq_cst))
		return false;
	if (!EXCHANGE(&kicks_have_merged, true, seq_cst))
		sched_hooks.nudge_keeper();
	return true;
}

static long send_kick(struct kthread *k)
{
	pid_t tid = LOAD(&k->tid, relaxed);

	if (LOAD(&k->kicks.by_sigsys, seq_cst))
		return sys(SYS_tgkill, process_id, tid, SIGSYS);
	if (LOAD(&k->kicks.queue, seq_cst)) {
		if (merges_with_queued(k) || !sys(SYS_tgkill, process_id, tid, QUEUED_KICK_SIGNAL))
			return 0;
		/* If others have merged with this one, the keeper sends it for them. */
		CAS(&k->kicks.unanswered, &(uint32_t){ 1 }, 0);
	}
	STORE(&k->kicks.may_be_urgent, true, seq_cst);
	return sys(SYS_tgkill, process_id, tid, KICK_SIGNAL);
}

long kthread_kick(struct kthread *k)
{
	long result = 0;

	FETCH(add, &k->kicks.begun, 1, seq_cst);
	if (LOAD(&k->kicks.deferring, seq_cst))
		STORE(&k->kicks.deferred, true, seq_cst);
	else
		result = send_kick(k);
	FETCH(add, &k->kicks.sent, 1, seq_cst);
	return result;
}

bool kthread_kick_politely(struct kthread *k)
{
	uint8_t phase = PHASE_FREE;

	if (!CAS(&k->phase, &phase, PHASE_KICKED))
		return false;
	if (likely(!kthread_kick(k)))
		return true;
	phase = PHASE_KICKED; /* nothing will arrive to free it */
	CAS(&k->phase, &phase, PHASE_FREE);
	return false;
}

void kthread_await_kick(struct kthread *self)
{
	int64_t lost_at = 0;

	for (unsigned attempts = 0; LOAD(&self->phase, relaxed) == PHASE_KICKED;
	     backoff(&attempts)) {
		int64_t now = clock_now();

		if (now < lost_at)
			continue;
		if (lost_at) {
			kthread_kick(self);
			/* It has arrived by now, or the tracer swallows every one. */
			STORE(&self->phase, PHASE_FREE, relaxed);
		}
		lost_at = now + KICK_IS_LOST;
	}
}

void kthread_answer_kick(struct kthread *self)
{
	EXCHANGE(&self->kicks.unanswered, 0, seq_cst);
	struct remote_call *call = EXCHANGE(&self->remote_call, NULL, acquire);
	uint8_t phase = PHASE_KICKED;

	CAS(&self->phase, &phase, PHASE_FREE);
	if (call) {
		call->result = call->function(call->data);
		STORE(&call->done, true, release);
		sys_futex_wake(&call->done);
	}
}

static size_t block_size(size_t size)
{
	return 1UL << (64 - __builtin_clzl(size | 1));
}

void *kthread_alloc(size_t size)
{
	struct kthread *self = kthread_self();
	void *memory = self->spare_block.memory;

	if (!memory || self->spare_block.size != block_size(size))
		return memory_alloc(block_size(size));
	self->spare_block.memory = NULL;
	return memory;
}

void kthread_free(void *memory, size_t size)
{
	struct kthread *self = kthread_self();

	memory_free(self->spare_block.memory, self->spare_block.size);
	self->spare_block.memory = memory;
	self->spare_block.size = block_size(size);
}

uint64_t counter_total(enum counter counter)
{
	uint64_t total = 0;

	for (struct kthread *k = LOAD(&kthread_records, acquire); k; k = k->older)
		total += LOAD(&k->counters.values[counter], relaxed);
	return total;
}
