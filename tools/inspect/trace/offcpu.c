/* offcpu.c - the `offcpu` view: the time that threads spent off carriers, by name, stack and
 * reason. */
#include "trace/profile/profile.h"

static struct profile *waits;

static void begin(struct session *session G_GNUC_UNUSED)
{
	waits = profile_new();
}

static void take(struct session *session, const struct event *event)
{
	g_autoptr(GArray) frames = frames_of_event((const struct stack_event *)event);
	struct site site = site_for(session, event);

	site.frames = frames;
	site.labels[0] = (char *)layout_reason(&session->layout, event->reason);
	site.count = (double)event->weight;
	/* Only the part of a wait that lies within the trace. */
	site.ns = site.count * (double)MIN(event->span_ns, event->time_ns - session->began);
	profile_add(waits, &site);
}

static json_t *waits_json(void)
{
	g_autoptr(GPtrArray) sites = profile_sites(waits);
	json_t *array = json_array();

	for (unsigned i = 0; i < sites->len; i++) {
		const struct site *site = sites->pdata[i];
		json_t *wait = site_json(site);

		put(wait, "reason", json_string(site->labels[0]));
		json_array_append_new(array, wait);
	}
	return array;
}

static void report(struct session *session, json_t *json)
{
	profile_name_late(&waits);
	if (json)
		put(json, "waits", waits_json());
	profile_publish(session, waits);
}

const struct view offcpu_view = {
	.name = "offcpu",
	.gate = GATE_RUN,
	.probes = { { "run", "wait_ended" } },
	.sections = { "offcpu" },
	.takes = TAKES_THRESHOLD | TAKES_SAMPLE | TAKES_FORMAT | TAKES_THREADS_APART,
	.default_threshold = 100 * MICROSECOND,
	.ring_bytes = 128 * MIB,
	.begin = begin,
	.take = take,
	.report = report,
};
