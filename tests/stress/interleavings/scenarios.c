/* scenarios.c - the real run queue, scheduler and futex code, under every schedule.
 * Usage: interleavings SCENARIO [PREEMPTIONS DELAYS]. */
#include <stdio.h>
#include <stdlib.h>

#include "arch/vectors.h"
#include "io/fd/readiness.h"
#include "io/poller.h"
#include "numa/topology.h"
#include "sched/carrier.h"
#include "sched/idle.h"
#include "sched/kernel/ids.h"
#include "sched/kernel/lease.h"
#include "sched/kernel/promote.h"
#include "sched/wait.h"
#include "syscall/futex/calls.h"
#include "syscall/futex/futex.h"
#include "world.h"

enum { ITEMS = 4, TAKERS = 3 };

#define TIMEOUT (50 * MICROSECOND)

static struct runq queues[TAKERS];
static struct thread items[ITEMS];
static unsigned times_taken[ITEMS];

static void drain(struct runq *queue)
{
	for (struct thread *t; (t = runq_pop(queue));)
		times_taken[t - items]++;
}

static void own_queue(void *queue)
{
	for (int i = 0; i < ITEMS; i++)
		while (!runq_push(queue, &items[i]))
			drain(queue);
	drain(queue);
}

static void steal_twice(void *queue)
{
	for (int i = 0; i < 2; i++) {
		runq_steal(queue, &queues[0]);
		drain(queue);
	}
}

static void set_up_queue(void)
{
	memset(queues, 0, sizeof(queues));
	memset(times_taken, 0, sizeof(times_taken));
	for (int i = 0; i < TAKERS; i++)
		explore_add(i ? steal_twice : own_queue, &queues[i]);
}

static void check_queue(void)
{
	for (int i = 0; i < ITEMS; i++)
		explore_require(times_taken[i] == 1, "a thread was lost, or taken twice");
}

static _Atomic bool flags[2];
static bool finished[2];
static struct thread *waiters[2];

static long await_flag(struct thread *self)
{
	int which = self == waiters[1];

	if (!LOAD(&flags[which], acquire))
		return STEP_PARK;
	explore_require(!finished[which], "a thread ran twice");
	finished[which] = true;
	return thread_finish(self);
}

static void raise_flag(int which)
{
	STORE(&flags[which], true, release);
	thread_wake(waiters[which]);
}

static long await_flag_and_pass_on(struct thread *self)
{
	if (!LOAD(&flags[0], acquire))
		return STEP_PARK;
	raise_flag(1);
	return await_flag(self);
}

static void raise_first(void *unused __attribute__((unused)))
{
	raise_flag(0);
}

static void raise_both(void *unused __attribute__((unused)))
{
	raise_flag(0);
	raise_flag(1);
}

static void reset_waiters(unsigned carrier_total)
{
	world_reset(carrier_total);
	flags[0] = flags[1] = finished[0] = finished[1] = false;
}

/* The threads are on their way to park while the wakes come. */
static void set_up_handshake(void)
{
	reset_waiters(1);
	waiters[0] = world_add_thread(await_flag_and_pass_on, THREAD_AWAKE);
	waiters[1] = world_add_thread(await_flag, THREAD_AWAKE);
	world_add_outsider(raise_first);
}

/* The carriers are on their way to sleep while the wakes come. No timer rescues them. */
static void set_up_sleep(void)
{
	reset_waiters(2);
	waiters[0] = world_add_thread(await_flag, THREAD_PARKED);
	waiters[1] = world_add_thread(await_flag, THREAD_PARKED);
	world_add_outsider(raise_both);
}

static void check_waiters(void)
{
	explore_require(finished[0] && finished[1], "a wake-up was lost");
	world_check_holders();
}

/* The only carrier is on its way to sleep while one wake comes. */
static void set_up_doze(void)
{
	reset_waiters(1);
	finished[1] = true;
	waiters[0] = world_add_thread(await_flag, THREAD_PARKED);
	world_add_outsider(raise_first);
}

static struct carrier contested;
static struct kthread holder;
static unsigned users;

static void use_carrier(void)
{
	explore_require(!users++, "a carrier has two holders");
	explore_load(true);
	users--;
}

static void acquire_twice(void *unused __attribute__((unused)))
{
	for (int i = 0; i < 2 && carrier_acquire(&holder); i++) {
		use_carrier();
		carrier_release(&holder);
	}
}

static void seize(void *unused __attribute__((unused)))
{
	if (carrier_seize(&contested, &holder))
		use_carrier();
}

/* The asymmetric fences by themselves. */
static void set_up_seize(void)
{
	fences_prepare();
	users = 0;
	holder.carrier = &contested;
	holder.released = true;
	carrier_set_holder(&contested, &holder);
	explore_add(acquire_twice, NULL);
	explore_add(seize, NULL);
}

static void check_seize(void)
{
	explore_require(contested.owner == (uintptr_t)&holder ? holder.carrier != NULL :
								!contested.owner,
			"a carrier is lost");
}

static long get_stuck_then_pass_on(struct thread *self)
{
	thread_syscall(self, SYS_read, self->context.args);
	raise_flag(1);
	raise_flag(0);
	return step_then(self, STEP_PARK, await_flag);
}

static long end_stuck_call(struct thread *self)
{
	kernel_give_input();
	return step_then(self, STEP_PARK, await_flag);
}

/* Only the thread behind the stuck one can end its call, so the carrier must change hands. */
static void set_up_handoff(void)
{
	reset_waiters(1);
	waiters[0] = world_add_thread(get_stuck_then_pass_on, THREAD_AWAKE);
	waiters[1] = world_add_thread(end_stuck_call, THREAD_AWAKE);
	world_add_monitor();
}

static void end_call_at_tick(void *record)
{
	kthread_sleep(record, explore_now() + MONITOR_TICK);
	kernel_give_input();
}

/* The call returns just as the monitor comes for the carrier. */
static void set_up_retake(void)
{
	reset_waiters(1);
	waiters[0] = world_add_thread(get_stuck_then_pass_on, THREAD_AWAKE);
	waiters[1] = world_add_thread(await_flag, THREAD_AWAKE);
	world_add_monitor();
	world_add_outsider(end_call_at_tick);
}

static long nap_then_end_stuck_call(struct thread *self)
{
	if (!self->wait.deadline)
		wait_begin(self, WAIT_SLEEP, CLOCK_MONOTONIC, explore_now() + 3 * MONITOR_TICK);
	return wait_check(self) ? end_stuck_call(self) : STEP_PARK;
}

static void wake_each_after_lull(void *record)
{
	kthread_sleep(record, explore_now() + 5 * MONITOR_TICK);
	thread_wake(waiters[1]);
	kthread_sleep(record, explore_now() + MONITOR_TICK / 2);
	thread_wake(waiters[0]);
}

/* A carrier of a quiet node gets stuck while the monitor dozes, and has the timer that would end
 * that. */
static void set_up_quiet(void)
{
	reset_waiters(2);
	waiters[0] = world_add_thread(get_stuck_then_pass_on, THREAD_PARKED);
	waiters[1] = world_add_thread(nap_then_end_stuck_call, THREAD_PARKED);
	world_add_monitor();
	world_add_outsider(wake_each_after_lull);
}

static void make_thrifty(void)
{
	nodes[0]->idle.thrifty_backlog = 32;
	nodes[0]->idle.debt = 80; /* as after hand-offs, so that the node is not quiet instead */
}

/* Each carrier may leave the threads to the other. */
static void set_up_thrift(void)
{
	set_up_sleep();
	make_thrifty();
}

/* The second thread is left to a carrier that is stuck, while the monitor dozes. */
static void set_up_stuck_in_thrift(void)
{
	reset_waiters(2);
	make_thrifty();
	waiters[1] = world_add_thread(get_stuck_then_pass_on, THREAD_PARKED);
	waiters[0] = world_add_thread(end_stuck_call, THREAD_PARKED);
	world_add_monitor();
	world_add_outsider(wake_each_after_lull);
}

static void promote_first(void *unused __attribute__((unused)))
{
	explore_require(thread_promote_by_id(NULL, FIRST_VIRTUAL_ID, COUNT_PROMOTED_TRACING) > 0,
			"the promotion failed");
	raise_flag(0);
}

/* A thread is promoted at any point of its way to a park, and is then woken. */
static void set_up_promotion(void)
{
	reset_waiters(1);
	waiters[0] = world_add_thread(await_flag_and_pass_on, THREAD_AWAKE);
	waiters[1] = world_add_thread(await_flag, THREAD_PARKED);
	world_add_outsider(promote_first);
}

static struct kthread *_Atomic lessor;

/* In place of the policy: one lease for the first thread, until it is revoked. */
static void place_first(struct kthread *self, struct thread *t, long step __attribute__((unused)),
			uint64_t ran __attribute__((unused)), uint64_t used __attribute__((unused)))
{
	if (runs_promoted())
		promotion_review(self, t);
	if (lease_of(t) && LOAD(&self->lease.revoked, relaxed)) {
		lease_try_end(self, t);
	} else if (t == waiters[0] && !lessor && !promotion_of(t) && !lease_of(t)) {
		explore_require(lease_begin(self, t, COUNT_LEASED_CHAOS), "no lease");
		lessor = lease_of(t);
	}
}

static void revoke_and_raise(void *unused __attribute__((unused)))
{
	struct kthread *k = LOAD(&lessor, relaxed);

	if (k)
		lease_revoke(k, waiters[0]);
	raise_flag(0);
}

static void set_up_leasing(void (*outsider)(void *))
{
	reset_waiters(1);
	lessor = NULL;
	sched_short_run = sched_long_run = 0;
	sched_hooks.place = place_first;
	waiters[0] = world_add_thread(await_flag_and_pass_on, THREAD_AWAKE);
	waiters[1] = world_add_thread(await_flag, THREAD_PARKED);
	world_add_outsider(outsider);
}

/* A wake comes at any point of a thread's way onto a lease, and off it again. */
static void set_up_lease(void)
{
	set_up_leasing(revoke_and_raise);
}

/* The thread is promoted at any point of its way onto a lease. */
static void set_up_lease_promotion(void)
{
	set_up_leasing(promote_first);
}

static void promote_for_call(void *unused __attribute__((unused)))
{
	long tid = thread_promote_for_call(NULL, FIRST_VIRTUAL_ID, COUNT_PROMOTED_AFFINITY);
	struct kthread *own = LOAD(&waiters[0]->place.own_kthread, seq_cst);

	explore_require(own && own->tid == tid, "a promotion has ended during its call");
	thread_end_promoted_call(FIRST_VIRTUAL_ID);
	raise_flag(0);
}

/* The promotion ends again, while the thread is being woken. */
static void set_up_demotion(void)
{
	set_up_leasing(promote_for_call);
}

static void bench_and_raise(void *unused __attribute__((unused)))
{
	struct carrier *last = nodes[0]->first_carrier->next;

	STORE(&last->duty, CARRIER_BENCHED, seq_cst);
	carrier_ring(last);
	kernel_give_input();
	raise_flag(1);
}

static void check_leases(void)
{
	check_waiters();
	explore_require(!lease_count && !(lessor && lessor->lease.thread), "a lease is left");
}

static struct io_waiter reader;

static long read_input(struct thread *self)
{
	struct descriptor *d = descriptor_peek(0);
	uint32_t edges[2];

	if (!reader.thread)
		readiness_join(&reader, self, d, 0, QUEUE_WATCHERS);
	else if (!LOAD(&reader.fired, acquire))
		return STEP_PARK;
	readiness_read_edges(d, edges);
	if (!kernel_has_input()) {
		explore_require(!poller_arm(&reader, EPOLLIN, edges), "it cannot be watched");
		return read_input(self);
	}
	readiness_leave(&reader);
	finished[0] = true;
	return thread_finish(self);
}

static void send_input_and_wake(void *unused __attribute__((unused)))
{
	kernel_give_input();
	raise_flag(1);
}

static void set_up_reader(void (*outsider)(void *))
{
	reset_waiters(2);
	reader = (struct io_waiter){ 0 };
	world_watch_input();
	waiters[0] = world_add_thread(read_input, THREAD_AWAKE);
	waiters[1] = world_add_thread(await_flag, THREAD_PARKED);
	world_add_outsider(outsider);
}

/* Input arrives, and then a wake from outside, at any point of a reader's way to its park and of
 * the carriers' way into the poller. */
static void set_up_input(void)
{
	set_up_reader(send_input_and_wake);
}

/* A carrier is benched while it may be the one that polls, or that has been woken for a thread. */
static void set_up_bench(void)
{
	set_up_reader(bench_and_raise);
}

static uint32_t word;
static long wait_result, wake_result;

static long wait_on_word(struct thread *self)
{
	static const struct timespec span = { 0, TIMEOUT };
	const long args[6] = { (long)&word, FUTEX_WAIT_PRIVATE, 0, (long)&span };
	bool begun = self->call == SYS_futex;

	memcpy(self->context.args, args, sizeof(args));
	self->call = SYS_futex;
	long step = begun ? futex_keep_waiting(self) : call_futex(self);

	if (step == STEP_PARK)
		return step_then(self, step, wait_on_word);
	wait_result = step;
	return thread_finish(self);
}

static void wake_word(void *unused __attribute__((unused)))
{
	wake_result = futex_wake(&word, 1, FUTEX_BITSET_MATCH_ANY, false);
}

static void send_signal(void *unused __attribute__((unused)))
{
	thread_alert(waiters[0], ATTENTION_SIGNAL);
}

static void pass_time(void *unused __attribute__((unused)))
{
	explore_pass_time(2 * TIMEOUT);
}

static void set_up_timeout(void)
{
	world_reset(1);
	wait_result = wake_result = 1;
	waiters[0] = world_add_thread(wait_on_word, THREAD_AWAKE);
	world_add_outsider(wake_word);
	world_add_outsider(pass_time);
}

static void set_up_signal(void)
{
	set_up_timeout();
	world_add_outsider(send_signal);
}

static void change_word(void *unused)
{
	explore_step();
	word = 1;
	wake_word(unused);
}

/* The waiter compares the word outside the lock, and no time passes to rescue it. */
static void set_up_change(void)
{
	world_reset(1);
	word = 0;
	wait_result = 1;
	world_add_thread(wait_on_word, THREAD_AWAKE);
	world_add_outsider(change_word);
}

static void check_change(void)
{
	explore_require(wait_result == (wake_result ? 0 : -EAGAIN), "a wake-up was lost");
}

static void check_wait(void)
{
	explore_require(wait_result <= 0, "a wake-up was lost");
	explore_require(!wait_result || wait_result == -ETIMEDOUT || wait_result == -EINTR,
			"the wait gave a strange result");
	explore_require(wake_result == !wait_result, "the waker and the waiter disagree");
}

static const struct scenario scenarios[] = {
	{ "doze", 3, set_up_doze, check_waiters, 0, 2 },
	{ "seize", 4, set_up_seize, check_seize, 0, 2 },
	{ "queue", 3, set_up_queue, check_queue, 0, 0 },
	{ "handshake", 4, set_up_handshake, check_waiters, 0, 0 },
	{ "sleep", 2, set_up_sleep, check_waiters, 0, 0 },
	{ "handoff", 2, set_up_handoff, check_waiters, 3 * MONITOR_TICK, 0 },
	{ "retake", 2, set_up_retake, check_waiters, 3 * MONITOR_TICK, 0 },
	{ "quiet", 1, set_up_quiet, check_waiters, 12 * MONITOR_TICK, 0 },
	{ "thrift", 2, set_up_thrift, check_waiters, 0, 0 },
	{ "stuck-in-thrift", 1, set_up_stuck_in_thrift, check_waiters, 9 * MONITOR_TICK, 0 },
	{ "promotion", 2, set_up_promotion, check_waiters, 0, 0 },
	{ "lease", 2, set_up_lease, check_leases, 0, 0 },
	{ "lease-promotion", 2, set_up_lease_promotion, check_leases, 0, 0 },
	{ "demotion", 2, set_up_demotion, check_leases, 0, 0 },
	{ "bench", 2, set_up_bench, check_waiters, 0, 0 },
	{ "input", 2, set_up_input, check_waiters, 0, 0 },
	{ "change", 4, set_up_change, check_change, 0, 0 },
	{ "timeout", 3, set_up_timeout, check_wait, SECOND, 0 },
	{ "signal", 2, set_up_signal, check_wait, SECOND, 0 },
};

static void run(struct scenario scenario, unsigned preemptions, unsigned delays)
{
	scenario.preemptions = preemptions;
	scenario.delays = delays;
	printf("%lu schedules with %u preemptions and %u delays\n", explore(&scenario), preemptions,
	       delays);
}

int main(int argc, char **argv)
{
	for (size_t i = 0; (argc == 2 || argc == 4) && i < ARRAY_SIZE(scenarios); i++) {
		const struct scenario *s = &scenarios[i];

		if (strcmp(argv[1], s->name) != 0)
			continue;
		if (argc == 4) {
			run(*s, strtoul(argv[2], NULL, 10), strtoul(argv[3], NULL, 10));
			return 0;
		}
		run(*s, s->preemptions, s->delays);
		/* A delay multiplies the schedules by four, and one preemption less divides them by
		 * far more. */
		if (!s->delays)
			run(*s, s->preemptions - 1, 1);
		return 0;
	}
	fputs("usage: interleavings SCENARIO [PREEMPTIONS DELAYS]\n", stderr);
	return 2;
}
