#include "sched/trace.h"

#define _SDT_HAS_SEMAPHORES 1
#define SDT_USE_VARIADIC
#include <linux/futex.h>
#include <sys/sdt.h>

#include "base/text.h"

/* A busy kernel thread times one wake in each span of about this many ticks; a quiet one, all. */
#define SAMPLE_TICKS clock_ticks_in(50 * MICROSECOND)
#define SHORTEST_STALL_TICKS clock_ticks_in(25 * MICROSECOND)

enum { LONGEST_GAP = 512 };

/* The kernel finds a semaphore by its place in the file, so it cannot be in .bss. */
volatile struct trace_gates trace_gates __attribute__((used, section(TRACE_GATES_SECTION))) = {
	.is_active = &arch_active,
	.magic = TRACE_GATES_MAGIC,
};

#define SEMAPHORE(probe, member, offset)                                          \
	_Static_assert(offsetof(struct trace_gates, member) == (offset), #probe); \
	__asm__(".set " #probe "_semaphore, trace_gates + " #offset);             \
	extern uint16_t probe##_semaphore __attribute__((visibility("hidden")))

SEMAPHORE(weft_run, of[GATE_RUN], 0);
SEMAPHORE(weft_leave, of[GATE_LEAVE], 2);
SEMAPHORE(weft_stall, of[GATE_STALL], 4);
SEMAPHORE(weft_sample, of[GATE_SAMPLE], 6);
SEMAPHORE(weft_marked_run, twin_semaphores[GATE_RUN], 16);
SEMAPHORE(weft_marked_leave, twin_semaphores[GATE_LEAVE], 18);
SEMAPHORE(weft_marked_stall, twin_semaphores[GATE_STALL], 20);
SEMAPHORE(weft_marked_sample, twin_semaphores[GATE_SAMPLE], 22);
SEMAPHORE(weft_marked_call, twin_semaphores[GATE_CALL], 24);
SEMAPHORE(weft_marked_call_result, twin_semaphores[GATE_CALL], 24);
SEMAPHORE(weft_marked_futex, twin_semaphores[GATE_FUTEX], 26);
SEMAPHORE(weft_marked_futex_result, twin_semaphores[GATE_FUTEX], 26);

#define FIRE(gate, probe, ...)                                        \
	do {                                                          \
		if (trace_gates.of[gate].semaphore)                   \
			STAP_PROBEV(weft, probe, __VA_ARGS__);        \
		if (is_marked(gate))                                  \
			STAP_PROBEV(weft_marked, probe, __VA_ARGS__); \
	} while (0)

void trace_import_mark(const char *value)
{
	uint64_t mark;

	if (value && text_number(&value, 10, &mark) && mark / TRACE_MARKS < GATE_COUNT)
		trace_gates.of[mark / TRACE_MARKS].marks |= 1 << mark % TRACE_MARKS;
}

static bool is_marked(enum trace_gate gate)
{
	if (trace_gates.of[gate].marks && !trace_gates.twin_semaphores[gate])
		trace_gates.of[gate].marks = 0;
	return trace_gates.of[gate].marks;
}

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

	if (!trace_gates.is_open[GATE_RUN] && !trace_gates.is_open[GATE_SAMPLE])
		return;
	int64_t away = trace->left_at ? span_ns(trace->left_at, now) : 0;
	const char *name = t->name;

	FIRE(GATE_RUN, run, id, name, trace->reason, latency, away, t, k);
	if (latency >= 0 && trace->weight)
		FIRE(GATE_SAMPLE, sample, id, name, trace->reason, latency, away, t, k,
		     trace->weight);
}

void trace_report_leave(struct kthread *k, struct thread *t, uint64_t now)
{
	uint64_t began = LOAD(&k->switched_at, relaxed);
	bool stalled = trace_gates.is_open[GATE_STALL] && now - began >= SHORTEST_STALL_TICKS &&
		       k->role == KTHREAD_CARRIER;

	if (!trace_gates.is_open[GATE_LEAVE] && !stalled)
		return;
	int64_t ran = span_ns(began, now);
	/* A thread that exits has given up its id already. */
	pid_t id = LOAD(&t->id, relaxed) ?: k->traced_id;
	const char *name = t->name;

	FIRE(GATE_LEAVE, leave, id, name, t->trace.reason, ran, t, k);
	if (stalled)
		FIRE(GATE_STALL, stall, id, name, t->trace.reason, ran, t, k);
}

static bool only_wakes(const struct thread *t)
{
	int command = (int)t->context.args[1] & FUTEX_CMD_MASK;

	return command == FUTEX_WAKE || command == FUTEX_WAKE_BITSET;
}

/* The flag brings the call's end to the attention hook, so that no other call need test for it. */
void trace_report_call(struct thread *t)
{
	struct kthread *k = kthread_self();

	if (is_marked(GATE_CALL)) {
		STAP_PROBE2(weft_marked, call, t, k);
		thread_flag(t, ATTENTION_TRACED);
	}
	if (is_marked(GATE_FUTEX) && t->call == SYS_futex) {
		STAP_PROBE2(weft_marked, futex, t, k);
		if (!only_wakes(t))
			thread_flag(t, ATTENTION_TRACED);
	}
}

void trace_report_result(struct thread *t)
{
	struct kthread *k = kthread_self();
	long result = t->restart ? -t->restart : t->context.result;
	bool is_emulated = t->row->counter == COUNT_CALLS_EMULATED;

	if (is_marked(GATE_CALL))
		STAP_PROBE4(weft_marked, call_result, t, k, result, is_emulated);
	if (is_marked(GATE_FUTEX) && t->call == SYS_futex && !only_wakes(t))
		STAP_PROBE4(weft_marked, futex_result, t, k, result, is_emulated);
}
