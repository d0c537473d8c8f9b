/* cpu_timers.c - timers on a thread's CPU clock, which need no kernel thread and no work at a
 * switch.
 *
 * As in Linux, a timer fires at the first tick after its expiry that finds the thread running, so
 * a profiler's samples fall where the time goes. The tick is the keeper's. It only flags the
 * thread, which fires its timers on its way back to the program; so no wait is cut short.
 *
 * There are ticks only while a *listed* thread may have reached an expiry. A sweep flags every
 * listed thread, and the next one drops those that have not answered. They list themselves again
 * when they do. */
#include "sched/cputime.h"
#include "sched/kernel/keeper.h"
#include "sched/wait.h"
#include "syscall/call/timeout.h"
#include "syscall/signal/timers.h"

#define TICK (2 * MILLISECOND)
#define SWEEP_SPAN (200 * MILLISECOND)

/* Under timers_lock. */
static PER_ACTIVATION struct {
	struct list listed;
	int64_t tick_at, sweep_at;
	_Atomic bool any;
} ticker;

/* Of a thread that a timer has measured. It lasts while timers_lock is held. */
static struct cpu_watch *watch_of(struct thread *t)
{
	return &LOAD(&t->extras, acquire)->cpu_watch;
}

/* Returns the thread and its clock, or NULL if it has ended. */
static struct thread *read_measured_locked(const struct thread_timer *timer, int64_t *now)
{
	ASSERT_LOCKED(&timers_lock);
	struct thread *t = timer_lock_thread_locked(timer->measured, timer->measured_key);

	if (t) {
		*now = cputime_read(t);
		unlock(&t->lock);
	}
	return t;
}

static struct thread_timer *timer_at(struct link *link)
{
	return LIST_ENTRY(link, struct thread_timer, period.link);
}

/* A timer that has just been set mostly expires last, so the search is from the end. */
static void insert(struct cpu_watch *watch, struct thread_timer *timer)
{
	struct link *own = &timer->period.link, *place = own;

	list_append(&watch->timers, own);
	while (place != watch->timers.first &&
	       timer_at(place->previous)->period.next > timer->period.next)
		place = place->previous;
	list_move_before(&watch->timers, own, place);
	timer->cpu.watch = watch;
}

static void extract(struct cpu_watch *watch, struct thread_timer *timer)
{
	list_remove(&watch->timers, &timer->period.link);
	timer->cpu.watch = NULL;
}

/* A thread's clock runs no faster than the wall's. */
static void look_again(struct cpu_watch *watch, int64_t used, int64_t now)
{
	watch->look_at = time_add(now, MAX(watch->due - used, 0));
}

static void set_listed_locked(struct cpu_watch *watch, bool listed)
{
	ASSERT_LOCKED(&timers_lock);
	if (listed && !watch->listed)
		list_append(&ticker.listed, &watch->link);
	else if (!listed && watch->listed)
		list_remove(&ticker.listed, &watch->link);
	watch->listed = listed;
}

/* After a change to the thread's timers, and whenever it answers its flag. */
static void update_watch_locked(struct thread *t, int64_t used)
{
	ASSERT_LOCKED(&timers_lock);
	struct cpu_watch *watch = watch_of(t);
	struct thread_timer *first = timer_at(watch->timers.first);
	int64_t now = clock_now();

	lock(&t->lock);
	watch->thread = t;
	watch->swept = false;
	watch->due = first ? first->period.next : 0;
	look_again(watch, used, now);
	int64_t tick_at = MAX(watch->look_at, now + TICK);

	set_listed_locked(watch, first);
	unlock(&t->lock);
	if (!first)
		return;
	if (!EXCHANGE(&ticker.any, true, seq_cst))
		ticker.sweep_at = now + SWEEP_SPAN;
	else if (tick_at >= ticker.tick_at)
		return;
	ticker.tick_at = tick_at;
	keeper_nudge();
}

static bool is_pending_for_process(int signal)
{
	sigbits pending = 0;

	sys(SYS_rt_sigpending, &pending, sizeof(pending));
	return (pending | signals_in_slots()) & SIGBIT(signal);
}

/* The kernel's timer sends the signal, which thus has the room that was set aside for it. */
static void signal_process(struct thread_timer *timer, struct thread *measured, uint64_t expiries)
{
	const struct itimerspec long_ago = { .it_value = { 0, 1 } };
	siginfo_t full = { .si_signo = timer->signal, .si_code = SI_TIMER };

	if (timer->cpu.is_sent && is_pending_for_process(timer->signal)) {
		timer->missed += expiries;
		return;
	}
	timer->cpu.is_sent = true;
	timer->missed += expiries - 1;
	signal_note_sampled(measured);
	full.si_timerid = timer->id;
	full.si_value = timer->value;
	if (sys(SYS_timer_settime, timer->id, TIMER_ABSTIME, &long_ago, NULL)) /* a later filter */
		sys(SYS_rt_sigqueueinfo, process_id, timer->signal, &full);
}

static uint64_t count_expiries(struct cpu_watch *watch, struct thread_timer *timer, int64_t used)
{
	if (used < timer->period.next)
		return 0;
	extract(watch, timer);
	timer->cpu.runs = timer->period.span;
	if (!timer->cpu.runs)
		return 1;
	uint64_t expiries = timer_advance(timer, used);

	insert(watch, timer);
	return expiries;
}

static void fire_locked(struct thread *t, struct thread_timer *timer, int64_t used)
{
	ASSERT_LOCKED(&timers_lock);
	uint64_t expiries = count_expiries(watch_of(t), timer, used);

	if (timer->target)
		timer_pass_on_locked(timer, expiries);
	else if (expiries)
		signal_process(timer, t, expiries);
}

uint64_t cpu_timer_count_locked(struct thread_timer *timer)
{
	ASSERT_LOCKED(&timers_lock);
	int64_t used;

	/* The watch may now be early, which costs a look. */
	return timer->cpu.watch && read_measured_locked(timer, &used) ?
		       count_expiries(timer->cpu.watch, timer, used) :
		       0;
}

struct itimerspec cpu_timer_setting_locked(const struct thread_timer *timer)
{
	ASSERT_LOCKED(&timers_lock);
	int64_t used, next = timer->period.next;

	if (!timer->cpu.runs || !read_measured_locked(timer, &used))
		return (struct itimerspec){ 0 };
	if (!timer->signal && timer->period.span)
		next = timer_expiry_after(timer, used);
	/* One that is about to fire has 1 ns left. */
	return (struct itimerspec){ time_to_timespec(timer->period.span),
				    time_to_timespec(MAX(next - used, timer->signal ? 1 : 0)) };
}

void cpu_timer_stop_locked(struct thread_timer *timer)
{
	ASSERT_LOCKED(&timers_lock);
	timer->cpu.runs = false;
	if (timer->cpu.watch)
		extract(timer->cpu.watch, timer);
}

long cpu_timer_start_locked(struct thread_timer *timer, const struct itimerspec *setting,
			    bool absolute)
{
	ASSERT_LOCKED(&timers_lock);
	int64_t used;
	struct thread *t = read_measured_locked(timer, &used);

	if (!t)
		return -ESRCH;
	if (!timer->target) /* a newer kernel then takes its pending signal back */
		sys(SYS_timer_settime, timer->id, 0, &(struct itimerspec){ 0 }, NULL);
	timer->cpu.runs = !timespec_is_zero(setting->it_value);
	if (timer->cpu.runs) {
		timer->period.span = time_from_timespec(setting->it_interval);
		timer->period.next =
			time_add(absolute ? 0 : used, time_from_timespec(setting->it_value));
	}
	if (timer->cpu.runs && timer->signal) {
		insert(watch_of(t), timer);
		fire_locked(t, timer, used);
	}
	update_watch_locked(t, used);
	return 0;
}

void cpu_timers_attend(struct thread *self)
{
	struct cpu_watch *watch = watch_of(self);

	lock_deferring_wakes(&timers_lock);
	lock(&self->lock);
	int64_t used = cputime_read(self), until = used - (watch->sampled ? 0 : LONGEST_TICK);

	watch->sampled = false;
	unlock(&self->lock);
	for (struct thread_timer *first;
	     (first = timer_at(watch->timers.first)) && first->period.next <= until;)
		fire_locked(self, first, used);
	update_watch_locked(self, used);
	unlock_and_wake(&timers_lock);
}

void cpu_timers_thread_exits(struct thread *self)
{
	struct thread_extras *extras = LOAD(&self->extras, acquire);

	if (likely(!extras || !extras->timer_key))
		return;
	lock(&timers_lock);
	while (extras->cpu_watch.timers.first)
		cpu_timer_stop_locked(timer_at(extras->cpu_watch.timers.first));
	set_listed_locked(&extras->cpu_watch, false);
	unlock(&timers_lock);
}

static bool is_in_program(struct thread *t)
{
	struct kthread *k = thread_running_on(t);

	return k && LOAD(&k->cpu.program, relaxed);
}

/* Linux's clock for a thread moves between two looks just if that is on a CPU. */
static bool sleeps_in_kernel(struct kthread *k)
{
	if (LOAD(&k->phase, relaxed) != PHASE_IN_KERNEL)
		return false;
	int64_t before = cputime_of(k);

	return cputime_of(k) == before;
}

/* True if the thread has been flagged. */
static bool sample_locked(struct kthread *k, struct thread *t, int64_t now)
{
	ASSERT_LOCKED(&t->lock);
	struct thread_extras *extras = LOAD(&t->id, relaxed) ? LOAD(&t->extras, acquire) : NULL;
	struct cpu_watch *watch = extras ? &extras->cpu_watch : NULL;

	if (!watch || !watch->listed || now < watch->look_at)
		return false;
	look_again(watch, cputime_estimate(t), now);
	if (now < watch->look_at || thread_running_on(t) != k || sleeps_in_kernel(k))
		return false;
	watch->sampled = true;
	thread_flag(t, ATTENTION_CPU_TIMER);
	return true;
}

static void tick(int64_t now)
{
	for (struct kthread *k = kthread_first(); k; k = k->next) {
		struct thread *t = LOAD(&k->current, relaxed);

		if (!t || !LOAD(&t->extras, relaxed))
			continue;
		lock(&t->lock);
		bool flagged = sample_locked(k, t, now);

		unlock(&t->lock);
		if (flagged && LOAD(&k->cpu.program, relaxed))
			kthread_kick_politely(k);
	}
}

/* A thread that is outside the program sees a flag that old before it goes back. */
static void sweep_locked(int64_t now)
{
	ASSERT_LOCKED(&timers_lock);
	int64_t earliest = NEVER;

	LIST_FOR_EACH(watch, &ticker.listed, struct cpu_watch, link) {
		struct thread *t = watch->thread;

		lock(&t->lock);
		if (!watch->timers.first || (!is_in_program(t) && watch->swept &&
					     thread_attention(t) & ATTENTION_CPU_TIMER)) {
			set_listed_locked(watch, false);
		} else {
			look_again(watch, cputime_estimate(t), now);
			earliest = MIN(earliest, watch->look_at);
			watch->swept = true;
			thread_flag(t, ATTENTION_CPU_TIMER);
		}
		unlock(&t->lock);
	}
	ticker.tick_at = MAX(earliest, now + TICK);
	ticker.sweep_at = now + SWEEP_SPAN;
}

int64_t cpu_timers_review(void)
{
	if (likely(!LOAD(&ticker.any, seq_cst)))
		return NEVER;
	int64_t now = clock_now();

	lock(&timers_lock);
	bool ticks = now >= ticker.tick_at;

	if (ticks)
		ticker.tick_at = now + TICK;
	if (now >= ticker.sweep_at)
		sweep_locked(now);
	int64_t next = ticker.listed.first ? MIN(ticker.tick_at, ticker.sweep_at) : NEVER;

	/* Whoever is listed next then nudges the keeper. */
	STORE(&ticker.any, ticker.listed.first, seq_cst);
	unlock(&timers_lock);
	if (ticks)
		tick(now);
	return next;
}
