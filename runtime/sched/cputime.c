#include "sched/cputime.h"

enum { SAMPLE_TICKS = 1 << 20, THREAD_CLOCK = 6, CLOCK_ID_SHIFT = 3 };

static PER_ACTIVATION int64_t main_thread_earlier_time;

int64_t cputime_of_tid(pid_t tid)
{
	clockid_t clock = (clockid_t)(~(unsigned)tid << CLOCK_ID_SHIFT);
	struct timespec time = { 0, 0 };

	sys(SYS_clock_gettime, clock | THREAD_CLOCK, &time);
	return time_from_timespec(time);
}

int64_t cputime_of(struct kthread *k)
{
	return cputime_of_tid(LOAD(&k->tid, relaxed));
}

static uint64_t ns_to_ticks(int64_t ns)
{
	uint64_t sample = MAX(clock_ticks_to_ns(SAMPLE_TICKS), 1);

	return ns / sample * SAMPLE_TICKS + ns % sample * SAMPLE_TICKS / sample;
}

void cputime_start(struct kthread *self)
{
	self->cpu_mark.ticks = clock_ticks();
	self->cpu_mark.time = cputime_of(self);
}

/* `time` is the kernel's clock, or 0 if a seccomp filter forbids reading that. */
static uint64_t used_of_run(struct kthread *k, uint64_t ran, int64_t time)
{
	if ((int64_t)ran < 0)
		return 0;
	return time ? MIN(ran, ns_to_ticks(MAX(time - k->cpu_mark.time, 0))) : ran;
}

uint64_t cputime_end_long_run(struct kthread *self, uint64_t ran, uint64_t now)
{
	int64_t time = cputime_of(self);
	uint64_t used = used_of_run(self, ran, time);

	self->cpu_mark.ticks = now;
	self->cpu_mark.time = time;
	return used;
}

/* A short run is checked too, or a later reading would take back what this one had too much. */
static uint64_t ticks_of_current_run(struct thread *t)
{
	struct kthread *k = thread_running_on(t);

	if (!k)
		return 0;
	uint64_t ran = clock_ticks() - LOAD(&k->switched_at, relaxed);

	return used_of_run(k, ran, cputime_of(k));
}

int64_t cputime_estimate(struct thread *t)
{
	uint64_t ticks = LOAD(&t->cpu_ticks, relaxed);
	struct thread_extras *extras = LOAD(&t->extras, acquire);
	uint64_t time = clock_ticks_to_ns(ticks + ticks_of_current_run(t));

	if (t == main_thread)
		time += main_thread_earlier_time;
	return (int64_t)MAX(time, extras ? extras->cpu_reported : 0);
}

int64_t cputime_read(struct thread *t)
{
	struct thread_extras *extras = thread_extras(t);
	uint64_t time = cputime_estimate(t);

	/* The corrections are estimates, but a clock must not go back. */
	if (extras)
		time = extras->cpu_reported = MAX(time, extras->cpu_reported + 1);
	return (int64_t)time;
}

void cputime_import(void)
{
	struct timespec time = { 0, 0 };

	sys(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, &time);
	main_thread_earlier_time = time_from_timespec(time);
}
