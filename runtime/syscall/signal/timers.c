/* timers.c - POSIX timers that signal a thread or measure one.
 * The kernel runs every timer. One for a thread signals the keeper instead, with the kick signal,
 * and the keeper passes that on. A thread whose clock is to drive a timer is promoted.
 *
 * Linux rearms a periodic timer only when its signal is taken. So one whose signal is still
 * pending, or whose thread has ended, *rests*: it is stopped, and the clock tells its expiries. */
#include <sys/utsname.h>

#include "base/memory.h"
#include "base/text.h"
#include "sched/kernel/ids.h"
#include "sched/kernel/keeper.h"
#include "sched/kernel/limits.h"
#include "sched/kernel/promote.h"
#include "syscall/call/timeout.h"
#include "syscall/signal/calls.h"
#include "syscall/signal/signals.h"
#include "syscall/time/calls.h"

enum { CHUNKS = 2048, TIMERS_IN_CHUNK = 512 };
enum { CHAINS = 1024, CLOCK_ID_SHIFT = 3, THREAD_SCHEDULER_CLOCK = 6 };

struct thread_timer {
	struct link link; /* in its chain, or among the unused */
	int id, signal, overrun;
	pid_t target, measured; /* either may be 0 */
	uint64_t target_key;
	clockid_t kernel_clock;
	union sigval value;
	_Atomic uint64_t expiries; /* that are not passed on yet */
	_Atomic bool listed;
	_Atomic bool due; /* it was started, and no expiry has been noted since */
	bool is_stopping; /* a call that changes it waits for the keeper */
	struct thread_timer *next_expired;
	struct {
		int64_t span; /* 0 unless the timer can rest */
		int64_t next; /* the first expiry that is not counted yet */
		clockid_t clock;
		bool rests;
	} period;
};

static PER_ACTIVATION struct {
	LOCK(timers) lock;
	struct thread_timer *_Atomic chunks[CHUNKS]; /* never freed, as the handler reads them */
	size_t made;
	_Atomic unsigned in_use;
	uint64_t last_key;
	struct list unused, chains[CHAINS];
	struct thread_timer *_Atomic expired;
	_Atomic bool forwarding;
	bool none_may_rest;
	_Atomic unsigned resting;
} timers;

static struct list *chain_of(int id)
{
	return &timers.chains[(unsigned)id % CHAINS];
}

static struct thread_timer *find_locked(int id)
{
	ASSERT_LOCKED(&timers.lock);
	LIST_FOR_EACH(timer, chain_of(id), struct thread_timer, link)
		if (timer->id == id)
			return timer;
	return NULL;
}

static struct thread_timer *take_record_locked(void)
{
	ASSERT_LOCKED(&timers.lock);
	struct thread_timer *timer = LIST_ENTRY(timers.unused.first, struct thread_timer, link);

	if (timer) {
		list_remove(&timers.unused, &timer->link);
		return timer;
	}
	if (timers.made == (size_t)CHUNKS * TIMERS_IN_CHUNK)
		return NULL;
	struct thread_timer *_Atomic *chunk = &timers.chunks[timers.made / TIMERS_IN_CHUNK];

	if (!LOAD(chunk, relaxed))
		STORE(chunk, pages_map(TIMERS_IN_CHUNK * sizeof(*timer)), release);
	timer = LOAD(chunk, relaxed);
	return timer ? &timer[timers.made++ % TIMERS_IN_CHUNK] : NULL;
}

static bool is_record(const struct thread_timer *timer)
{
	const struct thread_timer *chunk;

	for (size_t i = 0; i < CHUNKS && (chunk = LOAD(&timers.chunks[i], acquire)); i++)
		if ((uintptr_t)timer - (uintptr_t)chunk < TIMERS_IN_CHUNK * sizeof(*chunk))
			return true;
	return false;
}

bool timer_note_expiry(const siginfo_t *info)
{
	struct thread_timer *timer = info->si_ptr;

	if (info->si_signo != KICK_SIGNAL || info->si_code != SI_TIMER || !is_record(timer))
		return false;
	if (timer->id != info->si_timerid)
		return true;
	FETCH(add, &timer->expiries, 1 + (uint64_t)info->si_overrun, seq_cst);
	if (!EXCHANGE(&timer->listed, true, seq_cst)) {
		timer->next_expired = LOAD(&timers.expired, relaxed);
		while (!CAS(&timers.expired, &timer->next_expired, timer))
			continue;
	}
	STORE(&timer->due, false, seq_cst);
	return true;
}

/* Ids are used again, so a timer knows its thread by a key that is not. 0 if there is no memory. */
static uint64_t key_of_locked(pid_t id)
{
	ASSERT_LOCKED(&timers.lock);
	struct thread *t = thread_find_and_lock(id);

	if (!t)
		return ++timers.last_key;
	struct thread_extras *extras = thread_extras(t);

	if (extras && !extras->timer_key)
		extras->timer_key = ++timers.last_key;
	uint64_t key = extras ? extras->timer_key : 0;

	unlock(&t->lock);
	return key;
}

/* Returns the thread that the timer signals, locked, or NULL if that has ended. */
static struct thread *lock_target_locked(const struct thread_timer *timer)
{
	ASSERT_LOCKED(&timers.lock);
	struct thread *t = thread_find_and_lock(timer->target);
	struct thread_extras *extras = t ? LOAD(&t->extras, acquire) : NULL;

	if (extras && extras->timer_key == timer->target_key)
		return t;
	if (t)
		unlock(&t->lock);
	return NULL;
}

static int64_t expiry_after(const struct thread_timer *timer, int64_t now)
{
	int64_t next = timer->period.next, span = timer->period.span;

	return now < next ? next : time_add(now - (now - next) % span, span);
}

/* Of a periodic timer, since it was last asked. */
static uint64_t count_expiries(struct thread_timer *timer)
{
	int64_t now = clock_read(timer->period.clock), first = timer->period.next;

	timer->period.next = expiry_after(timer, now);
	return now < first ? 0 : (now - first) / timer->period.span + 1;
}

static struct itimerspec setting_at_rest(const struct thread_timer *timer)
{
	int64_t now = clock_read(timer->period.clock);

	return (struct itimerspec){ time_to_timespec(timer->period.span),
				    time_to_timespec(MAX(expiry_after(timer, now) - now, 1)) };
}

static void note_rest(struct thread_timer *timer, bool rests)
{
	FETCH(add, &timers.resting, rests - timer->period.rests, seq_cst);
	timer->period.rests = rests;
}

static void rest_locked(struct thread_timer *timer)
{
	ASSERT_LOCKED(&timers.lock);
	if (timer->period.span && !timer->is_stopping && !timers.none_may_rest)
		note_rest(timer, !sys(SYS_timer_settime, timer->id, 0, &(struct itimerspec){ 0 }));
}

/* Returns the expiries that it has missed. */
static uint64_t end_rest_locked(struct thread_timer *timer)
{
	ASSERT_LOCKED(&timers.lock);
	if (!timer->period.rests)
		return 0;
	uint64_t missed = count_expiries(timer);
	bool absolute = timer->period.clock == timer->kernel_clock;
	int64_t value = timer->period.next - (absolute ? 0 : clock_read(timer->period.clock));
	struct itimerspec setting = { time_to_timespec(timer->period.span),
				      time_to_timespec(MAX(value, 1)) };

	sys(SYS_timer_settime, timer->id, absolute ? TIMER_ABSTIME : 0, &setting);
	note_rest(timer, false);
	return missed;
}

/* As in the kernel, a timer has one signal pending at most, and counts the rest as overruns. */
static void pass_on_locked(struct thread_timer *timer, uint64_t expiries)
{
	ASSERT_LOCKED(&timers.lock);
	if (!expiries)
		return;
	struct thread *t = lock_target_locked(timer);
	siginfo_t full = { .si_signo = timer->signal, .si_code = SI_TIMER };

	if (!t) {
		rest_locked(timer);
		return;
	}
	struct signal_info *queued = signal_of_timer_locked(t, timer->id);
	uint64_t overrun = expiries - 1;

	if (queued) /* under the thread's lock, so that whoever removes the signal sees it */
		rest_locked(timer);

	if (queued)
		overrun += 1 + (uint64_t)signal_info_expand(queued).si_overrun;
	full.si_timerid = timer->id;
	full.si_overrun = (int)MIN(overrun, INT32_MAX);
	full.si_value = timer->value;

	struct signal_info info = signal_info_from(&full);

	if (queued)
		*queued = info;
	else
		signal_post_locked(t, &info);
	unlock(&t->lock);
	if (!queued)
		signal_announce(t, timer->signal);
}

void timers_forward(void)
{
	/* What another kernel thread is passing on must have arrived when this returns. */
	if (!LOAD(&timers.expired, seq_cst) && !LOAD(&timers.forwarding, seq_cst))
		return;
	lock_deferring_wakes(&timers.lock);
	STORE(&timers.forwarding, true, seq_cst);
	for (struct thread_timer *timer = EXCHANGE(&timers.expired, NULL, seq_cst), *next; timer;
	     timer = next) {
		next = timer->next_expired;
		STORE(&timer->listed, false, seq_cst);
		uint64_t expiries = EXCHANGE(&timer->expiries, 0, seq_cst);

		if (expiries && timer->period.span) /* the kernel's count may overlap a rest */
			expiries = count_expiries(timer);
		pass_on_locked(timer, expiries);
	}
	STORE(&timers.forwarding, false, seq_cst);
	unlock_and_wake(&timers.lock);
}

bool timers_in_use(void)
{
	return LOAD(&timers.in_use, seq_cst);
}

void timer_note_delivery(struct signal_info *info)
{
	siginfo_t full = signal_info_expand(info);

	lock(&timers.lock);
	struct thread_timer *timer = find_locked(full.si_timerid);

	if (timer) {
		uint64_t overrun = full.si_overrun + end_rest_locked(timer);

		if (timer->period.span) /* the keeper may be late */
			overrun += count_expiries(timer);
		timer->overrun = full.si_overrun = (int)MIN(overrun, INT32_MAX);
		*info = signal_info_from(&full);
	}
	unlock(&timers.lock);
}

void timers_note_discard(int signal)
{
	if (!LOAD(&timers.resting, seq_cst))
		return;
	lock(&timers.lock);
	for (unsigned i = 0; i < CHAINS; i++)
		LIST_FOR_EACH(timer, &timers.chains[i], struct thread_timer, link)
			if (timer->signal == signal)
				end_rest_locked(timer);
	unlock(&timers.lock);
}

void timers_forbid_rest(void)
{
	lock_deferring_wakes(&timers.lock);
	timers.none_may_rest = true;
	for (unsigned i = 0; i < CHAINS && LOAD(&timers.resting, relaxed); i++)
		LIST_FOR_EACH(timer, &timers.chains[i], struct thread_timer, link)
			pass_on_locked(timer, end_rest_locked(timer));
	unlock_and_wake(&timers.lock);
}

/* From Linux 6.13 on, setting or deleting a timer takes back its pending signal. */
static bool kernel_drops_stale_signals(void)
{
	enum { MAJOR = 6, MINOR = 13 };
	struct utsname system = { 0 };
	const char *release = system.release;
	uint64_t major = 0, minor = 0;

	sys(SYS_uname, &system);
	if (text_number(&release, 10, &major) && *release++ == '.')
		text_number(&release, 10, &minor);
	return major > MAJOR || (major == MAJOR && minor >= MINOR);
}

static void forget_expiries_locked(struct thread_timer *timer)
{
	ASSERT_LOCKED(&timers.lock);
	struct thread *t = lock_target_locked(timer);
	struct signal_info *queued = t ? signal_of_timer_locked(t, timer->id) : NULL;

	STORE(&timer->expiries, 0, seq_cst);
	timer->overrun = 0;
	timer->period.span = 0;
	if (queued && kernel_drops_stale_signals())
		signal_remove_locked(t, queued);
	if (t)
		unlock(&t->lock);
}

static long create_locked(struct thread_timer *timer, const struct sigevent *asked, int *id)
{
	ASSERT_LOCKED(&timers.lock);
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = KICK_SIGNAL };

	event.sigev_value.sival_ptr = timer;
	event._sigev_un._tid = keeper_tid();
	long result =
		sys(SYS_timer_create, timer->kernel_clock, timer->target ? &event : asked, id);

	timer->id = result ? -1 : *id;
	timer->overrun = 0;
	FETCH(add, &timers.in_use, !result, seq_cst);
	list_append(result ? &timers.unused : chain_of(*id), &timer->link);
	return result;
}

static bool is_zero(struct timespec time)
{
	return !time.tv_sec && !time.tv_nsec;
}

static bool is_valid(struct timespec time)
{
	return time.tv_sec >= 0 && time.tv_nsec >= 0 && time.tv_nsec < SECOND;
}

/* Takes the lock and returns the timer's record, if it has one. A timer that signals a thread is
 * stopped, with its setting in `old`, and no expiry of it is left on its way through the keeper. */
static struct thread_timer *lock_and_stop(int id, struct itimerspec *old)
{
	const struct itimerspec stopped = { 0 };
	struct thread_timer *timer;

	for (unsigned attempts = 0;; backoff(&attempts)) {
		lock(&timers.lock);
		timer = find_locked(id);
		if (!timer || !timer->is_stopping)
			break;
		unlock(&timers.lock);
	}
	if (!timer || !timer->target)
		return timer;
	sys(SYS_timer_settime, id, 0, &stopped, old);
	if (timer->period.rests)
		*old = setting_at_rest(timer);
	note_rest(timer, false);
	/* One that expires during the call has 1 ns left. */
	bool has_expired =
		EXCHANGE(&timer->due, false, seq_cst) && time_from_timespec(old->it_value) <= 1;
	bool on_its_way = has_expired || !is_zero(old->it_interval);

	if (!on_its_way && !LOAD(&timer->expiries, seq_cst))
		return timer;
	timer->is_stopping = true;
	unlock(&timers.lock);
	if (on_its_way)
		keeper_await_handlers();
	timers_forward(); /* an older kernel would deliver them */
	lock(&timers.lock);
	timer->is_stopping = false;
	return timer;
}

static long delete_timer(int id)
{
	struct thread_timer *timer = lock_and_stop(id, &(struct itimerspec){ 0 });
	long result = sys(SYS_timer_delete, id);

	if (timer) {
		forget_expiries_locked(timer);
		timer->id = -1;
		timer->target = 0;
		FETCH(sub, &timers.in_use, 1, seq_cst);
		list_remove(chain_of(id), &timer->link);
		list_append(&timers.unused, &timer->link);
	}
	unlock(&timers.lock);
	return result;
}

/* The kernel's clock for the thread, which is negative, in `clock`. */
static long promote_measured(struct thread *self, pid_t id, clockid_t *clock)
{
	long tid =
		thread_find(id) ? thread_promote_by_id(self, id, COUNT_PROMOTED_TRACING) : -ESRCH;
	unsigned kind = *clock < 0 ? *clock & ((1 << CLOCK_ID_SHIFT) - 1) : THREAD_SCHEDULER_CLOCK;

	*clock = (clockid_t)(~(unsigned)tid << CLOCK_ID_SHIFT | kind);
	return tid == -ESRCH ? -EINVAL : MIN(tid, 0);
}

static long create_for_process(struct thread *self, clockid_t clock, const struct sigevent *event)
{
	long result = call_directly(self);

	if (!result && event->sigev_notify == SIGEV_SIGNAL &&
	    (clock == CLOCK_PROCESS_CPUTIME_ID || clock < 0))
		signal_note_cpu_timer(event->sigev_signo);
	return result;
}

static long create_timer(struct thread *self)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGALRM };
	clockid_t clock = INT_ARG(self, 0);
	pid_t measured = measured_thread(self, clock), target = 0;
	int id = -1;

	if (ARG(self, 1) && USER_READ(&event, ARG(self, 1)))
		return -EFAULT;
	if (event.sigev_notify == SIGEV_THREAD_ID) {
		target = promoted_id_for(event._sigev_un._tid);
		if (!thread_find(target) || event.sigev_signo < 1 ||
		    event.sigev_signo > LAST_SIGNAL)
			return -EINVAL;
	}
	if (!target && !measured)
		return create_for_process(self, clock, &event);
	long result = measured ? promote_measured(self, measured, &clock) : 0;

	if (result)
		return result;
	lock(&timers.lock);
	uint64_t key = key_of_locked(target);
	struct thread_timer *timer = key ? take_record_locked() : NULL;

	if (timer) {
		timer->target_key = key;
		timer->target = target;
		timer->measured = measured;
		timer->kernel_clock = clock;
		timer->signal = event.sigev_signo;
		timer->value = event.sigev_value;
	}
	result = timer ? create_locked(timer, ARG(self, 1) ? &event : NULL, &id) : -EAGAIN;
	unlock(&timers.lock);
	if (!result && (result = USER_WRITE(ARG(self, 2), &id)))
		delete_timer(id);
	return result;
}

long call_timer_create(struct thread *self)
{
	long result = create_timer(self);

	if (result != -EAGAIN)
		return result;
	limits_reclaim(); /* idle stacks may hold the address space that its record needs */
	return create_timer(self);
}

/* The kernel's clock for a thread began at its promotion. */
static void shift_to_kernel_clock(const struct thread_timer *timer, struct timespec *time)
{
	int64_t own = cpu_time_of(timer->measured);
	struct timespec kernel = { 0, 0 };

	if (own < 0 || is_zero(*time))
		return;
	sys(SYS_clock_gettime, timer->kernel_clock, &kernel);

	int64_t shifted = time_add(time_from_timespec(*time) - own, time_from_timespec(kernel));

	*time = time_to_timespec(MAX(shifted, 1));
}

/* Before the kernel starts the timer, so that its signal never precedes the expiry noted here. */
static void note_period(struct thread_timer *timer, const struct itimerspec *setting, bool absolute)
{
	clockid_t clock = timer->kernel_clock;

	if (is_zero(setting->it_value) || !is_sleep_clock(clock))
		return;
	if (!absolute && clock == CLOCK_REALTIME) /* setting the clock does not affect a span */
		clock = CLOCK_MONOTONIC;
	timer->period.clock = clock;
	timer->period.span = time_from_timespec(setting->it_interval);
	timer->period.next =
		time_add(absolute ? 0 : clock_read(clock), time_from_timespec(setting->it_value));
}

long call_timer_settime(struct thread *self)
{
	struct itimerspec setting, old = { 0 };

	if (USER_READ(&setting, ARG(self, 2)))
		return call_directly(self);
	if (!is_valid(setting.it_value) || !is_valid(setting.it_interval))
		return -EINVAL;
	struct thread_timer *timer = lock_and_stop(INT_ARG(self, 0), &old);
	bool relayed = timer && timer->target;

	if (timer && timer->measured && ARG(self, 1) & TIMER_ABSTIME)
		shift_to_kernel_clock(timer, &setting.it_value);
	if (timer)
		forget_expiries_locked(timer);
	if (relayed) {
		note_period(timer, &setting, ARG(self, 1) & TIMER_ABSTIME);
		STORE(&timer->due, !is_zero(setting.it_value), seq_cst);
	}
	long result =
		sys(SYS_timer_settime, ARG(self, 0), ARG(self, 1), &setting, relayed ? NULL : &old);

	unlock(&timers.lock);
	if (!result && ARG(self, 3))
		result = USER_WRITE(ARG(self, 3), &old);
	return signals_catch_up(result);
}

long call_timer_gettime(struct thread *self)
{
	struct itimerspec setting;

	if (!timers_in_use())
		return call_directly(self);
	lock(&timers.lock);
	struct thread_timer *timer = find_locked(INT_ARG(self, 0));
	long result = sys(SYS_timer_gettime, ARG(self, 0), &setting);

	if (timer && timer->period.rests)
		setting = setting_at_rest(timer);
	unlock(&timers.lock);
	return result ? result : USER_WRITE(ARG(self, 1), &setting);
}

long call_timer_getoverrun(struct thread *self)
{
	lock(&timers.lock);
	struct thread_timer *timer = find_locked(INT_ARG(self, 0));
	long result = timer && timer->target ? timer->overrun : sys(self->call, ARG(self, 0));

	unlock(&timers.lock);
	return result;
}

long call_timer_delete(struct thread *self)
{
	return signals_catch_up(delete_timer(INT_ARG(self, 0)));
}

long call_setitimer(struct thread *self)
{
	return signals_catch_up(call_directly(self));
}
