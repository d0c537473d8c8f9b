/* offcpu.c - the `offcpu` view: the time that threads spent off carriers, by name, stack and
 * reason. */
#include "trace/session.h"

struct wait_site {
	GPtrArray *frames;
	char name[NAME_BYTES];
	unsigned reason;
	uint64_t count, total_ns;
};

static GHashTable *sites;

static guint hash_site(const void *data)
{
	const struct wait_site *site = data;
	guint hash = frames_hash(site->frames) + site->reason;

	for (unsigned i = 0; i < NAME_BYTES; i++)
		hash = hash * 31 + (uint8_t)site->name[i];
	return hash;
}

static gboolean same_site(const void *a, const void *b)
{
	const struct wait_site *one = a, *other = b;

	return one->reason == other->reason && !memcmp(one->name, other->name, NAME_BYTES) &&
	       frames_equal(one->frames, other->frames);
}

static void free_site(void *data)
{
	struct wait_site *site = data;

	g_ptr_array_unref(site->frames);
	g_free(site);
}

static void begin(struct session *session G_GNUC_UNUSED)
{
	sites = g_hash_table_new_full(hash_site, same_site, free_site, NULL);
}

static void take(struct session *session, const struct event *event)
{
	struct wait_site wanted = {
		.frames = session_unwind(session, (const struct stack_event *)event),
		.reason = event->reason,
	};

	memcpy(wanted.name, event->name, strnlen(event->name, NAME_BYTES));
	struct wait_site *site = g_hash_table_lookup(sites, &wanted);

	if (site)
		g_ptr_array_unref(wanted.frames);
	else
		g_hash_table_add(sites, site = g_memdup2(&wanted, sizeof(wanted)));
	site->count += event->weight;
	/* Only the part of a wait that lies within the trace. */
	site->total_ns += event->weight * MIN(event->span_ns, event->time_ns - session->began);
}

static void print_field(const char *text)
{
	g_autofree char *field = g_strdelimit(g_strdup(text), ";", ':');

	printf("%s;", *field ? field : "?");
}

static void print_folded(const struct session *session, const struct wait_site *site)
{
	print_field(name_text(site->name).text);
	for (unsigned i = site->frames->len; i--;)
		print_field(((const struct frame *)site->frames->pdata[i])->function);
	printf("[%s] %lu\n", layout_reason(&session->layout, site->reason),
	       site->total_ns / MICROSECOND);
}

static int compare_sites(const void *a, const void *b)
{
	const struct wait_site *one = a, *other = b;

	return (one->total_ns < other->total_ns) - (one->total_ns > other->total_ns);
}

static void report(struct session *session, json_t *json)
{
	g_autoptr(GList) longest_first = g_list_sort(g_hash_table_get_keys(sites), compare_sites);

	if (json)
		put(json, "waits", json_array());
	for (const GList *each = longest_first; each; each = each->next) {
		const struct wait_site *site = each->data;

		if (!json) {
			print_folded(session, site);
			continue;
		}
		json_array_append_new(
			json_object_get(json, "waits"),
			json_pack("{so ss so so so}", "name", name_json(site->name), "reason",
				  layout_reason(&session->layout, site->reason), "count",
				  count_json(site->count), "total_ns", count_json(site->total_ns),
				  "frames", frames_json(site->frames)));
	}
	g_hash_table_remove_all(sites);
}

const struct view offcpu_view = {
	.name = "offcpu",
	.probe = "run",
	.probe_program = "wait_ended",
	.takes = TAKES_THRESHOLD | TAKES_SAMPLE,
	.default_threshold = 100 * MICROSECOND,
	.ring_bytes = 128 * MIB,
	.begin = begin,
	.take = take,
	.report = report,
};
