#include "sched/trace.h"

#define _SDT_HAS_SEMAPHORES 1
#include <sys/sdt.h>

/* A busy kernel thread times one wake in each span of about this many ticks; a quiet one, all. */
#define SAMPLE_TICKS clock_ticks_in(50 * MICROSECOND)
#define SHORTEST_STALL_TICKS clock_ticks_in(25 * MICROSECOND)

enum { LONGEST_GAP = 512 };

/* The kernel finds a semaphore by its place in the file, so it cannot be in .bss. */
volatile union trace_semaphores trace_semaphores __attribute__((used, section(".probes")));

__asm__(".set weft_run_semaphore, trace_semaphores\n"
	".set weft_leave_semaphore, trace_semaphores + 2\n"
	".set weft_stall_semaphore, trace_semaphores + 4\n"
	".set weft_sample_semaphore, trace_semaphores + 6\n");
extern uint16_t weft_run_semaphore __attribute__((visibility("hidden")));
extern uint16_t weft_leave_semaphore __attribute__((visibility("hidden")));
extern uint16_t weft_sample_semaphore __attribute__((visibility("hidden")));
extern uint16_t weft_stall_semaphore __attribute__((visibility("hidden")));

/* Returns the number of wakes since the last sample. */
static uint16_t begin_next_gap(struct sampler *sampler, uint64_t now)
{
	uint16_t gap = MAX(sampler->gap, 1);
	uint64_t rate = (uint64_t)gap * SAMPLE_TICKS / ((now - sampler->sampled_at) | 1);
	uint64_t next = MIN(MIN(rate, 2UL * gap), LONGEST_GAP);

	/* The clock's low bits keep the samples out of step with any cycle of the program's. */
	sampler->gap = 1 + next / 2 + (next ? (now >> 5) % next : 0);
	sampler->countdown = sampler->gap;
	sampler->sampled_at = now;
	return gap;
}

void trace_time_ready(struct kthread *self, struct thread *t)
{
	uint64_t now = clock_ticks();

	t->trace.ready_at = now;
	t->trace.weight = self->sampler.countdown <= 0 ? begin_next_gap(&self->sampler, now) : 0;
}

void trace_backdate(struct thread *t, int64_t due)
{
	if (!t->trace.ready_at)
		return;
	int64_t late = clock_now() - due, unit = MAX(clock_ticks_to_ns(SAMPLE_TICKS), 1);
	uint64_t ticks = late > 0 ? MIN(late, 3600 * SECOND) * SAMPLE_TICKS / unit : 0;

	t->trace.ready_at =
		MAX(t->trace.ready_at - MIN(ticks, t->trace.ready_at), t->trace.left_at);
}

/* `end` may have been read a moment before `start`, on another CPU. */
static int64_t span_ns(uint64_t start, uint64_t end)
{
	return end > start ? clock_ticks_to_ns(end - start) : 0;
}

void trace_report_run(struct kthread *k, struct thread *t, uint64_t now)
{
	struct thread_trace *trace = &t->trace;
	struct latency_record *record =
		&latency_records[(unsigned)LOAD(&k->tid, relaxed) % LATENCY_RECORDS];
	int64_t latency = -1;

	if (trace->ready_at) {
		/* A thread that yields to nobody became ready after the switch read the clock. */
		now = MAX(now, trace->ready_at);
		latency = span_ns(trace->ready_at, now);
		FETCH(add, &record->buckets[histogram_bucket(latency)], trace->weight, relaxed);
		FETCH(add, &record->total_ns, latency * trace->weight, relaxed);
		trace->ready_at = 0;
	}
	pid_t id = k->traced_id = LOAD(&t->id, relaxed);

	if (!trace_semaphores.run && !trace_semaphores.sample)
		return;
	int64_t away = trace->left_at ? span_ns(trace->left_at, now) : 0;
	const char *name = t->name;

	if (trace_semaphores.run)
		STAP_PROBE7(weft, run, id, name, trace->reason, latency, away, t, k);
	if (trace_semaphores.sample && latency >= 0 && trace->weight)
		STAP_PROBE8(weft, sample, id, name, trace->reason, latency, away, t, k,
			    trace->weight);
}

void trace_report_leave(struct kthread *k, struct thread *t, uint64_t now)
{
	uint64_t began = LOAD(&k->switched_at, relaxed);
	bool stalled = trace_semaphores.stall && now - began >= SHORTEST_STALL_TICKS &&
		       k->role == KTHREAD_CARRIER;

	if (!trace_semaphores.leave && !stalled)
		return;
	int64_t ran = span_ns(began, now);
	/* A thread that exits has given up its id already. */
	pid_t id = t->trace.reason == REASON_EXIT ? k->traced_id : LOAD(&t->id, relaxed);
	const char *name = t->name;

	if (trace_semaphores.leave)
		STAP_PROBE6(weft, leave, id, name, t->trace.reason, ran, t, k);
	if (stalled)
		STAP_PROBE6(weft, stall, id, name, t->trace.reason, ran, t, k);
}
