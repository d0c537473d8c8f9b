/* stalls.c - the `stalls` view. The kernel sends stacks while a thread holds a carrier; they are
 * kept raw, and one is unwound only if the hold turns out to be long. */
#include <bpf/bpf.h>

#include "trace/profile/frames.h"
#include "trace/session.h"

#include <trace.skel.h>

enum { MOST_PER_INTERVAL = 20000 };

/* A stall that goes on for this long is reported without waiting for its end. */
#define PATIENCE SECOND

struct carrier_samples {
	struct stack_event *busy, *earlier_busy, *blocked;
	uint64_t reported_run;
	uint32_t pid;
};

static struct {
	GHashTable *carriers; /* from a carrier's id to its carrier_samples */
	json_t *stalls;
	GArray *last_printed;
	uint64_t count;
	int64_t looked_at;
} state;

static struct carrier_samples *samples_of(const struct event *event)
{
	void *key = GUINT_TO_POINTER(event->tid);

	if (!g_hash_table_contains(state.carriers, key))
		g_hash_table_insert(state.carriers, key, g_new0(struct carrier_samples, 1));
	struct carrier_samples *samples = g_hash_table_lookup(state.carriers, key);

	samples->pid = event->pid;
	return samples;
}

static void free_samples(void *data)
{
	struct carrier_samples *samples = data;

	g_free(samples->busy);
	g_free(samples->earlier_busy);
	g_free(samples->blocked);
	g_free(samples);
}

struct finding {
	const char *cause;
	struct label call; /* empty unless it was in one */
	GArray *frames;
};

static uint64_t busy_time(const struct event *event)
{
	return event->span_ns - MIN(event->blocked_ns + event->preempted_ns, event->span_ns);
}

/* The last sample may have caught the stall's final moments. Samples come at doubling times, so
 * one of the last two is from its middle third. */
static const struct stack_event *middle_sample(const struct carrier_samples *samples,
					       const struct event *stall)
{
	const struct stack_event *last = samples->busy, *earlier = samples->earlier_busy;

	if (!earlier || earlier->event.run != stall->run)
		return last;
	if (stall->preempted_ns > busy_time(stall)) /* it stood where it was last seen */
		return last->event.span_ns > stall->span_ns / 2 ? earlier : last;
	bool earlier_is_nearer =
		busy_time(&earlier->event) + busy_time(&last->event) > busy_time(stall);

	return earlier_is_nearer ? earlier : last;
}

/* Puts a stall down to whatever took the most of it. */
static struct finding explain(const struct event *stall)
{
	const struct carrier_samples *samples = samples_of(stall);
	uint64_t busy_ns = busy_time(stall);
	bool blocked = stall->blocked_ns > MAX(busy_ns, stall->preempted_ns);
	const struct stack_event *sample =
		blocked ? samples->blocked : middle_sample(samples, stall);
	struct finding finding = { .cause = blocked ? "page_fault" : "computing" };

	if (sample && sample->event.run != stall->run)
		sample = NULL;
	finding.frames = sample ? frames_of_event(sample) : frames_none();
	frames_name_late(finding.frames);
	if (!blocked && stall->preempted_ns > busy_ns) {
		finding.cause = "kernel_preempted";
	} else if (sample && sample->event.call != NOT_IN_CALL) {
		finding.cause = "syscall";
		finding.call = syscall_text(sample->event.call);
	} else if (!sample) {
		finding.cause = "unknown";
	}
	return finding;
}

static void print_stall(const struct event *stall, const struct finding *finding, bool ongoing)
{
	printf("thread %u \"%s\" %s %s for %s: %s%s%s\n", stall->id, name_text(stall->name).text,
	       ongoing ? "has been holding" : "held", name_text(stall->carrier_name).text,
	       duration_text((double)stall->span_ns).text, finding->cause,
	       *finding->call.text ? " " : "", finding->call.text);
	if (finding->frames->len && state.last_printed &&
	    traced_frames_equal(finding->frames, state.last_printed))
		puts("    (the same stack)");
	else
		traced_frames_print(finding->frames);
	g_clear_pointer(&state.last_printed, g_array_unref);
	state.last_printed = g_array_ref(finding->frames);
}

static void add_stall(struct session *session, const struct event *stall, bool ongoing)
{
	state.count++;
	if (json_array_size(state.stalls) == MOST_PER_INTERVAL) {
		session->dropped++;
		return;
	}
	struct finding finding = explain(stall);

	if (session->options->common.json)
		json_array_append_new(
			state.stalls,
			json_pack("{si si so si so so so sb ss ss? so}", "pid", stall->pid, "id",
				  stall->id, "name", name_json(stall->name), "carrier", stall->tid,
				  "duration_ns", count_json(stall->span_ns), "blocked_ns",
				  count_json(stall->blocked_ns), "preempted_ns",
				  count_json(stall->preempted_ns), "ongoing", ongoing, "cause",
				  finding.cause, "syscall",
				  *finding.call.text ? finding.call.text : NULL, "frames",
				  traced_frames_json(finding.frames)));
	else
		print_stall(stall, &finding, ongoing);
	g_array_unref(finding.frames);
}

static void take(struct session *session, const struct event *event)
{
	const struct stack_event *sample = (const struct stack_event *)event;

	if (event->kind == EVENT_STALL) {
		add_stall(session, event, false);
		return;
	}
	struct carrier_samples *samples = samples_of(event);
	struct stack_event *copy =
		g_memdup2(sample, offsetof(struct stack_event, stack) + sample->stack_bytes);

	if (event->kind == EVENT_BUSY) {
		g_free(samples->earlier_busy);
		samples->earlier_busy = samples->busy;
		samples->busy = copy;
	} else {
		g_free(samples->blocked);
		samples->blocked = copy;
	}
	frames_prepare((pid_t)event->pid);
}

static void add_if_long(struct session *session, struct hold *hold, int64_t least, uint64_t now)
{
	struct event *stall = &hold->event;

	if (hold->off_cpu_since && hold->off_cpu_since < now) {
		*(hold->is_blocked ? &stall->blocked_ns : &stall->preempted_ns) +=
			now - hold->off_cpu_since;
		stall->span_ns = now - stall->time_ns;
	}
	if ((int64_t)stall->span_ns >= least && samples_of(stall)->reported_run != stall->run) {
		samples_of(stall)->reported_run = stall->run;
		add_stall(session, stall, true);
	}
}

static GArray *list_holds(const struct session *session)
{
	int map = bpf_map__fd(session->programs->maps.holds);
	GArray *holds = g_array_new(false, false, sizeof(struct hold));
	struct hold hold;
	uint32_t tid;

	for (void *at = NULL; !bpf_map_get_next_key(map, at, &tid); at = &tid)
		if (!bpf_map_lookup_elem(map, &tid, &hold))
			g_array_append_val(holds, hold);
	return holds;
}

static void add_ongoing(struct session *session, int64_t least)
{
	g_autoptr(GArray) holds = list_holds(session);

	for (unsigned i = 0; i < holds->len; i++)
		add_if_long(session, &g_array_index(holds, struct hold, i), least,
			    session->stopped_at ?: monotonic_ns());
}

static gboolean is_of_process(void *tid G_GNUC_UNUSED, void *samples, void *pid)
{
	return ((struct carrier_samples *)samples)->pid == GPOINTER_TO_UINT(pid);
}

static void forget(struct session *session, const struct event *event)
{
	g_autoptr(GArray) holds = list_holds(session);

	for (unsigned i = 0; i < holds->len; i++) {
		struct hold *hold = &g_array_index(holds, struct hold, i);

		if (hold->event.pid != event->pid || hold->event.time_ns > event->time_ns)
			continue;
		add_if_long(session, hold, session->options->threshold, event->time_ns);
		bpf_map_delete_elem(bpf_map__fd(session->programs->maps.holds), &hold->event.tid);
	}
	g_hash_table_foreach_remove(state.carriers, is_of_process, GUINT_TO_POINTER(event->pid));
}

static void begin(struct session *session G_GNUC_UNUSED)
{
	state.carriers = g_hash_table_new_full(NULL, NULL, NULL, free_samples);
	state.stalls = json_array();
}

static void tick(struct session *session)
{
	if (monotonic_ns() - state.looked_at > PATIENCE / 10) {
		state.looked_at = monotonic_ns();
		add_ongoing(session, MAX(PATIENCE, session->options->threshold));
	}
	flush_output();
}

static void end(struct session *session)
{
	add_ongoing(session, session->options->threshold);
}

static void report(struct session *session, json_t *json)
{
	if (json) {
		put(json, "count", count_json(state.count));
		put(json, "stalls", state.stalls);
		state.stalls = json_array();
	} else {
		printf("%lu stalls of %s or more\n", state.count,
		       duration_text((double)session->options->threshold).text);
	}
	state.count = 0;
}

const struct view stalls_view = {
	.name = "stalls",
	.gate = GATE_STALL,
	.probes = { { "stall", "hold_ended" } },
	.kernel_programs = { "hold_tick", "hold_switch" },
	.takes = TAKES_THRESHOLD,
	.default_threshold = MILLISECOND,
	.least_threshold = 200 * MICROSECOND,
	.ring_bytes = 64 * MIB,
	.begin = begin,
	.take = take,
	.forget = forget,
	.report = report,
	.tick = tick,
	.end = end,
};
