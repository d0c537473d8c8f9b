/* timeline.c - the `timeline` view, in the JSON trace format that Perfetto imports.
 * Slices on a track must not overlap, so a carrier's preemptions get a track of their own. */
#include "arch/instructions.h"
#include "trace/destination.h"
#include "trace/session.h"

/* Some 300 MB, which is about what a browser can open. */
enum { MOST_SLICES = 2000000, PREEMPTION_TRACKS = 1 << 23 };

static struct {
	FILE *file;
	const char *path;
	GHashTable *track_ends; /* from a track's id to the end of its last slice */
	uint64_t written, reported;
	int64_t opened_at;
	uint64_t opened_at_ticks;
	bool has_events;
} state;

static void begin(struct session *session)
{
	state.path = session->options->output ?: "weft-timeline.json";
	state.file = destination_open(state.path);
	state.opened_at = monotonic_ns();
	state.opened_at_ticks = cpu_counter();
	state.track_ends = g_hash_table_new(NULL, NULL);
	fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[", state.file);
}

static void write_event(json_t *event)
{
	fputs(state.has_events ? ",\n" : "\n", state.file);
	state.has_events = true;
	json_dumpf(event, state.file, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
	json_decref(event);
}

static void name_track(const struct event *event, uint32_t track)
{
	json_t *name = json_sprintf("%s%s", name_text(event->carrier_name).text,
				    event->kind == EVENT_PREEMPTED ? " preempted by" : "");

	write_event(json_pack("{ss ss si si s{so}}", "ph", "M", "name", "thread_name", "pid",
			      event->pid, "tid", track, "args", "name", name));
}

/* A slice that was cut has only its start, in CPU ticks. */
static uint64_t span_of(const struct event *event)
{
	if (event->kind != EVENT_CUT_SLICE)
		return event->span_ns;
	uint64_t ticks = cpu_counter();
	int64_t now = monotonic_ns();
	double ns_per_tick =
		(double)(now - state.opened_at) / (double)(ticks - state.opened_at_ticks);
	double span = (double)(ticks - MIN(event->run, ticks)) * ns_per_tick -
		      (double)(now - event->time_ns);

	return (uint64_t)MAX(span, 0);
}

static void take(struct session *session, const struct event *event)
{
	bool is_slice = event->kind != EVENT_PREEMPTED;
	uint32_t track = event->tid + (is_slice ? 0 : PREEMPTION_TRACKS);
	void *key = GUINT_TO_POINTER(track);
	uint64_t last_end = (uint64_t)g_hash_table_lookup(state.track_ends, key);

	if (state.written == MOST_SLICES) {
		session->dropped++;
		return;
	}
	if (!last_end)
		name_track(event, track);
	/* A nanosecond apart, so that rounding cannot make neighbours overlap. */
	uint64_t start = MAX(event->time_ns - MIN(span_of(event), event->time_ns - session->began),
			     last_end + 2);
	uint64_t end = MAX(event->time_ns, start);

	g_hash_table_insert(state.track_ends, key, (void *)end);
	state.written++;
	write_event(json_pack(
		"{ss ss so si si sf sf s{si ss*}}", "ph", "X", "cat",
		is_slice ? "thread" : "kernel", "name", name_json(event->name), "pid", event->pid,
		"tid", track, "ts", (double)(start - session->began) / MICROSECOND, "dur",
		(double)(end - start) / MICROSECOND, "args", "id", event->id, "left_for",
		event->kind == EVENT_SLICE ? layout_reason(&session->layout, event->reason) :
					     NULL));
	destination_check(state.file, state.path);
}

static void end(struct session *session G_GNUC_UNUSED)
{
	fputs("\n]}\n", state.file);
	destination_close(state.file, state.path);
}

static void report(struct session *session G_GNUC_UNUSED, json_t *json)
{
	if (json)
		put(json, "slices", count_json(state.written - state.reported));
	else
		printf("%lu slices written to %s\n", state.written - state.reported,
		       destination_name(state.path));
	state.reported = state.written;
}

const struct view timeline_view = {
	.name = "timeline",
	.gate = GATE_LEAVE,
	.probes = { { "leave", "slice_ended" } },
	.kernel_programs = { "slice_switch", "slice_killed" },
	.last_program = "slice_outlasts_trace",
	.takes = TAKES_OUTPUT,
	.ring_bytes = 64 * MIB,
	.begin = begin,
	.take = take,
	.report = report,
	.end = end,
};
