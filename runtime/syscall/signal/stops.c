/* stops.c - the sentry sleeps in select. As a stop interrupts that, the kernel stores the time that
 * is left, and later restarts the call. So any thread can see a stop in that *stamp*, from the
 * moment that the process goes on, and the sentry need not run.
 *
 * A signal changes the stamp too. Kicks are counted, and so can be discounted, but the kernel could
 * choose the sentry for a SIGURG that is sent to the process. So it blocks that, and is kicked with
 * SIGSYS, which is harmless where no call traps. Where that one may be sent to the process too, a
 * stop must be confirmed by the SIGCONT that has ended it. */
#include "syscall/signal/stops.h"

#include "base/clock.h"
#include "sched/kernel/roster.h"
#include "sched/kernel/supply.h"
#include "syscall/signal/signals.h"

#define STARTING (NEVER - 1)
/* A seccomp filter may kill the sentry on its way. */
#define START_PATIENCE (5 * SECOND)

static PER_ACTIVATION struct {
	struct kthread *_Atomic kthread;
	struct {
		_Atomic long seconds, microseconds;
	} left;			    /* a timeval */
	_Atomic uint64_t known;	    /* the count of stops, above the last stamp that was judged */
	_Atomic uint32_t kicks;	    /* those that this stamp accounts for */
	_Atomic int64_t next_start; /* after a failure; else STARTING, and then NEVER */
	_Atomic bool saw_sigsys;
	uint32_t announced; /* the keeper's own */
} sentry CACHE_ALIGNED;

static uint32_t stamp(void)
{
	return (uint32_t)(LOAD(&sentry.left.seconds, seq_cst) * (SECOND / MICROSECOND) +
			  LOAD(&sentry.left.microseconds, seq_cst));
}

void stops_note_sigsys(void)
{
	STORE(&sentry.saw_sigsys, true, seq_cst);
}

/* A debugger's stop has no SIGCONT, so that is not asked for without need. */
static OUT_OF_LINE bool is_stop(void)
{
	bool ignores_sigsys = process_id != 1 && signals_ignored() & SIGBIT(SIGSYS);
	sigbits pending = 0;

	if (!ignores_sigsys && !LOAD(&sentry.saw_sigsys, seq_cst))
		return true;
	sys(SYS_rt_sigpending, &pending, sizeof(pending));
	return pending & SIGBIT(SIGCONT);
}

/* The sentry writes `known` and then `kicks`, so a judgement on a stale stamp fails its exchange.
 */
uint32_t stops_so_far(void)
{
	for (uint64_t known = LOAD(&sentry.known, seq_cst);;) {
		uint32_t now = stamp(), stops = known >> 32;

		if (likely(now == (uint32_t)known))
			return stops;
		struct kthread *k = LOAD(&sentry.kthread, seq_cst);

		if (!k || LOAD(&sentry.kicks, seq_cst) != LOAD(&k->kicks.begun, seq_cst))
			return stops;
		stops += is_stop();
		if (CAS(&sentry.known, &known, (uint64_t)stops << 32 | now))
			return stops;
	}
}

/* Returns how many there have been. */
static uint32_t receive_kicks(struct kthread *self)
{
	for (unsigned attempts = 0;; backoff(&attempts)) {
		uint32_t sent = LOAD(&self->kicks.sent, seq_cst);

		if (sent == LOAD(&self->kicks.begun, seq_cst)) {
			sys_sigmask(SIG_BLOCK, 0); /* any that is pending arrives on the way back */
			return sent;
		}
	}
}

static void discount_kicks(struct kthread *self)
{
	uint32_t kicks = receive_kicks(self);
	uint64_t known = LOAD(&sentry.known, seq_cst);

	while (!CAS(&sentry.known, &known, known >> 32 << 32 | stamp()))
		continue;
	STORE(&sentry.kicks, kicks, seq_cst);
}

/* False if a seccomp filter forbids the call. */
static bool sleep_until_signalled(struct kthread *self)
{
	const long args[6] = { [4] = (long)&sentry.left };

	/* Any handler from here on ends the sleep, or keeps it from beginning. */
	STORE(&self->signals_seen, 0, seq_cst);
	discount_kicks(self);
	STORE(&sentry.kthread, self, seq_cst);
	bool may_sleep = sys_may(SYS_PLAIN_SELECT, args);

	STORE(&sentry.next_start, NEVER, release);
	if (!may_sleep)
		return false;
	arch_syscall_interruptible(SYS_PLAIN_SELECT, args, (_Atomic uint8_t *)&self->signals_seen,
				   UINT8_MAX);
	return LOAD(&self->signals_seen, relaxed);
}

static void stand_guard(struct kthread *self)
{
	kthread_set_name("weft-sentry");
	STORE(&self->kicks.by_sigsys, true, seq_cst);
	receive_kicks(self);
	sys_sigmask(SIG_SETMASK, ~SIGBIT(SIGSYS));
	STORE(&sentry.left.seconds, INT32_MAX, seq_cst);
	while (sleep_until_signalled(self))
		continue;
	for (;;)
		kthread_sleep(self, NEVER);
}

/* A wait begins only once the sentry is at its post, or it would miss a stop that came soon. */
static OUT_OF_LINE void start_sentry(int64_t due)
{
	int64_t now = clock_now();

	if (now >= due && CAS(&sentry.next_start, &due, STARTING)) {
		struct kthread *k = supply_take(0, KTHREAD_SERVICE);

		if (k)
			supply_assign(k, stand_guard, NULL);
		else
			STORE(&sentry.next_start, now + SECOND, relaxed);
	}
	for (unsigned attempts = 0; LOAD(&sentry.next_start, acquire) == STARTING;
	     backoff(&attempts))
		if (clock_now() - now > START_PATIENCE)
			STORE(&sentry.next_start, NEVER, relaxed);
}

uint32_t stops_watch(void)
{
	int64_t due = LOAD(&sentry.next_start, relaxed);

	if (unlikely(due != NEVER))
		start_sentry(due);
	return stops_so_far();
}

bool stops_are_watched(void)
{
	return LOAD(&sentry.next_start, relaxed) == NEVER;
}

bool stops_since(uint32_t watched)
{
	return stops_so_far() != watched;
}

static bool wake_if_affected(struct thread *t, void *unused __attribute__((unused)))
{
	uint8_t reason = t->wait.reason;

	if (reason == WAIT_POLL || reason == WAIT_SIGNAL ||
	    ((reason == WAIT_READ || reason == WAIT_WRITE) && t->wait.deadline != NEVER))
		thread_wake_in_turn(t);
	return false;
}

void stops_review(void)
{
	uint32_t stops = stops_so_far();

	if (stops != sentry.announced)
		thread_search(wake_if_affected, NULL);
	sentry.announced = stops;
}

static long do_nothing(void *unused __attribute__((unused)))
{
	return 0;
}

void stops_precede_filter(void)
{
	struct kthread *k = LOAD(&sentry.kthread, seq_cst);

	if (k)
		kthread_run_on(k, do_nothing, NULL);
}
