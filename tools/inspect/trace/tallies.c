/* tallies.c - the `latency` and `switches` views. */
#include <bpf/bpf.h>

#include "common/distribution.h"
#include "trace/session.h"

#include <trace.skel.h>

enum { GROUPS_SHOWN = 20, BATCH = 4096 };

struct entry {
	struct tally_key key;
	struct tally tally;
};

/* The whole, or one thread, carrier or node. For `switches`, a bucket is a reason. */
struct group {
	bool is_whole;
	uint32_t pid, id;
	char name[NAME_BYTES];
	uint64_t count;
	struct distribution *kinds[TALLY_MOVES + 1];
};

/* A group takes kilobytes, so it is made from its run of entries only to be printed. */
struct run {
	uint64_t count;
	uint32_t first, length;
};

struct tallies {
	struct group *all;
	GArray *entries; /* by pid and id */
	GArray *runs;	 /* the busiest first */
};

static const struct distribution *of(const struct group *group, enum tally_kind kind)
{
	static const struct distribution empty;

	return group->kinds[kind] ?: &empty;
}

static void free_group(struct group *group)
{
	for (size_t i = 0; i < G_N_ELEMENTS(group->kinds); i++)
		g_free(group->kinds[i]);
	g_free(group);
}

static void add(struct group *group, const struct tally_key *key, const struct tally *tally)
{
	if (key->kind > TALLY_MOVES || key->slot >= HISTOGRAM_BUCKETS)
		return;
	if (!group->kinds[key->kind])
		group->kinds[key->kind] = g_new0(struct distribution, 1);
	struct distribution *d = group->kinds[key->kind];

	d->buckets[key->slot] += tally->count;
	d->total_ns += tally->total;
	d->max_ns = MAX(d->max_ns, tally->most);
	/* A thread mostly names itself after it has first run. */
	if (tally->count > group->count / 2)
		memcpy(group->name, tally->name, NAME_BYTES);
	group->count += tally->count;
}

static struct group *group_of(const GArray *entries, unsigned first, unsigned length)
{
	struct group *group = g_new0(struct group, 1);

	for (unsigned i = first; i < first + length; i++) {
		const struct entry *entry = &g_array_index(entries, struct entry, i);

		group->pid = entry->key.pid;
		group->id = entry->key.id;
		add(group, &entry->key, &entry->tally);
	}
	return group;
}

static struct group *group_at(const struct tallies *tallies, unsigned rank)
{
	const struct run *run = &g_array_index(tallies->runs, struct run, rank);

	return group_of(tallies->entries, run->first, run->length);
}

/* Takes the entries of past epochs out of a map. */
static GArray *drain(const struct bpf_map *map, uint32_t epoch)
{
	GArray *entries = g_array_new(false, false, sizeof(struct entry));
	g_autofree struct tally_key *keys = g_new(struct tally_key, BATCH);
	g_autofree struct tally *values = g_new(struct tally, BATCH);
	uint32_t cursor = 0;
	int result = 0;

	for (void *from = NULL; !result; from = &cursor) {
		uint32_t count = BATCH, past = 0;

		result = bpf_map_lookup_batch(bpf_map__fd(map), from, &cursor, keys, values, &count,
					      NULL);
		if (result && errno != ENOENT)
			die("cannot read the kernel's tallies: %s", g_strerror(errno));
		for (uint32_t i = 0; i < count; i++) {
			if (keys[i].epoch == epoch)
				continue;
			g_array_append_vals(entries, &(struct entry){ keys[i], values[i] }, 1);
			keys[past++] = keys[i];
		}
		bpf_map_delete_batch(bpf_map__fd(map), keys, &past, NULL);
	}
	return entries;
}

static uint64_t owner_of(const struct entry *entry)
{
	return (uint64_t)entry->key.pid << 32 | entry->key.id;
}

static int compare_entries(const void *a, const void *b)
{
	return (owner_of(a) > owner_of(b)) - (owner_of(a) < owner_of(b));
}

static int compare_runs(const void *a, const void *b)
{
	const struct run *one = a, *other = b;

	return (one->count < other->count) - (one->count > other->count);
}

static GArray *find_runs(GArray *entries)
{
	GArray *runs = g_array_new(false, false, sizeof(struct run));

	g_array_sort(entries, compare_entries);
	for (unsigned i = 0; i < entries->len; i++) {
		const struct entry *entry = &g_array_index(entries, struct entry, i);

		if (!i || owner_of(entry) != owner_of(entry - 1))
			g_array_append_vals(runs, &(struct run){ .first = i }, 1);
		struct run *run = &g_array_index(runs, struct run, runs->len - 1);

		run->count += entry->tally.count;
		run->length++;
	}
	g_array_sort(runs, compare_runs);
	return runs;
}

static struct tallies collect(struct session *session)
{
	uint32_t epoch = __atomic_add_fetch(&session->programs->bss->epoch, 1, __ATOMIC_SEQ_CST);

	g_usleep(1000); /* for the programs that are in the middle of adding */
	g_autoptr(GArray) totals = drain(session->programs->maps.totals, epoch);
	struct tallies tallies = { .all = group_of(totals, 0, totals->len),
				   .entries = drain(session->programs->maps.details, epoch) };

	tallies.all->is_whole = true;
	tallies.runs = find_runs(tallies.entries);
	session->is_virtual |= tallies.all->kinds[TALLY_VIRTUAL] != NULL;
	return tallies;
}

static struct label group_label(const struct session *session, const struct group *group)
{
	enum trace_grouping grouping = session->options->grouping;
	struct label label;

	if (grouping == GROUP_NODE)
		g_snprintf(label.text, sizeof(label.text), "node %u", group->id);
	else
		g_snprintf(label.text, sizeof(label.text), "%s %u \"%s\"",
			   grouping == GROUP_THREAD ? "thread" : "carrier", group->id,
			   name_text(group->name).text);
	return label;
}

struct format {
	json_t *(*json)(const struct session *session, const struct group *group);
	void (*print_whole)(const struct session *session, const struct group *all);
	void (*print_group)(const struct session *session, const struct group *group);
};

static void put_groups(const struct session *session, const struct tallies *tallies,
		       const struct format *format, json_t *json)
{
	static const char *const keys[] = { NULL, "threads", "carriers", "nodes" };
	enum trace_grouping grouping = session->options->grouping;
	json_t *array = json_array();

	for (unsigned i = 0; i < tallies->runs->len; i++) {
		struct group *group = group_at(tallies, i);
		json_t *object = json_pack("{si}", "id", group->id);

		if (grouping != GROUP_NODE) {
			put(object, "pid", json_integer(group->pid));
			put(object, "name", name_json(group->name));
		}
		json_object_update_new(object, format->json(session, group));
		json_array_append_new(array, object);
		free_group(group);
	}
	put(json, keys[grouping], array);
}

static void report(struct session *session, const struct format *format, json_t *json)
{
	struct tallies tallies = collect(session);
	unsigned total = tallies.runs->len;

	if (json) {
		json_object_update_new(json, format->json(session, tallies.all));
		if (session->options->grouping)
			put_groups(session, &tallies, format, json);
	} else {
		format->print_whole(session, tallies.all);
		for (unsigned i = 0; i < MIN(total, GROUPS_SHOWN); i++) {
			struct group *group = group_at(&tallies, i);

			format->print_group(session, group);
			free_group(group);
		}
		if (total > GROUPS_SHOWN)
			printf("and %u less busy, which --json lists\n", total - GROUPS_SHOWN);
		putchar('\n');
	}
	free_group(tallies.all);
	g_array_unref(tallies.entries);
	g_array_unref(tallies.runs);
}

/* The queue in which the program's own threads wait. */
static const struct distribution *own_latency(const struct session *session,
					      const struct group *group)
{
	bool virtual = session->options->grouping == GROUP_THREAD && !group->is_whole ?
			       group->kinds[TALLY_VIRTUAL] != NULL :
			       session->is_virtual;

	return of(group, virtual ? TALLY_VIRTUAL : TALLY_KERNEL);
}

static json_t *latency_json(const struct session *session, const struct group *group)
{
	json_t *object = distribution_json(own_latency(session, group));

	put(object, "kernel", distribution_json(of(group, TALLY_KERNEL)));
	return object;
}

static void print_latency(const struct session *session, const struct group *all)
{
	if (session->is_virtual) {
		printf("threads in weft's queues: %s\n",
		       distribution_summary(of(all, TALLY_VIRTUAL)).text);
		distribution_print(of(all, TALLY_VIRTUAL));
	}
	printf("%s in the kernel's queues: %s\n", session->is_virtual ? "carriers" : "threads",
	       distribution_summary(of(all, TALLY_KERNEL)).text);
	distribution_print(of(all, TALLY_KERNEL));
}

static void print_group_latency(const struct session *session, const struct group *group)
{
	for (enum tally_kind kind = TALLY_VIRTUAL; kind <= TALLY_KERNEL; kind++)
		if (group->kinds[kind])
			printf("%-34s %-6s %s\n", group_label(session, group).text,
			       kind == TALLY_VIRTUAL ? "weft" : "kernel",
			       distribution_summary(group->kinds[kind]).text);
}

static void report_latency(struct session *session, json_t *json)
{
	static const struct format format = { latency_json, print_latency, print_group_latency };

	report(session, &format, json);
}

static json_t *switches_json(const struct session *session, const struct group *group)
{
	const struct distribution *virtual = of(group, TALLY_VIRTUAL),
				  *kernel = of(group, TALLY_KERNEL);
	const uint64_t *moves = of(group, TALLY_MOVES)->buckets;
	json_t *object = json_object(), *reasons = json_object();

	for (unsigned i = 0; i < MAX_REASONS; i++)
		if (virtual->buckets[i] ||
		    (group->is_whole && layout_can_resume_from(&session->layout, i)))
			put(reasons, layout_reason(&session->layout, i),
			    count_json(virtual->buckets[i]));
	put(object, "virtual_switches", count_json(distribution_count(virtual)));
	put(object, "reasons", reasons);
	put(object, "kernel_switches", count_json(distribution_count(kernel)));
	put(object, "kernel_voluntary", count_json(kernel->buckets[SWITCH_VOLUNTARY]));
	put(object, "kernel_involuntary", count_json(kernel->buckets[SWITCH_INVOLUNTARY]));
	if (group->is_whole) {
		put(object, "steals", count_json(moves[MOVE_STEAL]));
		put(object, "carrier_moves", count_json(moves[MOVE_CARRIER]));
		put(object, "node_moves", count_json(moves[MOVE_NODE]));
	}
	return object;
}

static void print_reasons(const struct session *session, const struct group *group,
			  const char *format)
{
	const uint64_t *virtual = of(group, TALLY_VIRTUAL)->buckets;

	for (unsigned i = 0; i < MAX_REASONS; i++)
		if (virtual[i])
			printf(format, layout_reason(&session->layout, i), virtual[i]);
}

static void print_switches(const struct session *session, const struct group *all)
{
	const struct distribution *kernel = of(all, TALLY_KERNEL);
	const uint64_t *moves = of(all, TALLY_MOVES)->buckets;

	printf("%-18s %10lu\n", "virtual switches", distribution_count(of(all, TALLY_VIRTUAL)));
	print_reasons(session, all, "  %-16s %10lu\n");
	printf("%-18s %10lu\n  %-16s %10lu\n  %-16s %10lu\n", "kernel switches",
	       distribution_count(kernel), "voluntary", kernel->buckets[SWITCH_VOLUNTARY],
	       "involuntary", kernel->buckets[SWITCH_INVOLUNTARY]);
	if (session->is_virtual)
		printf("%lu steals; %lu moves between carriers, %lu between nodes\n",
		       moves[MOVE_STEAL], moves[MOVE_CARRIER], moves[MOVE_NODE]);
}

static void print_group_switches(const struct session *session, const struct group *group)
{
	const uint64_t *kernel = of(group, TALLY_KERNEL)->buckets;

	printf("%-34s", group_label(session, group).text);
	print_reasons(session, group, " %s=%lu");
	if (group->kinds[TALLY_KERNEL])
		printf(" voluntary=%lu involuntary=%lu", kernel[SWITCH_VOLUNTARY],
		       kernel[SWITCH_INVOLUNTARY]);
	putchar('\n');
}

static void report_switches(struct session *session, json_t *json)
{
	static const struct format format = { switches_json, print_switches, print_group_switches };

	report(session, &format, json);
}

static void want_latency(const struct trace_options *options G_GNUC_UNUSED,
			 struct trace_settings *settings)
{
	settings->wants_latency = true;
}

const struct view latency_view = {
	.name = "latency",
	.gate = GATE_RUN,
	.probes = { { "run", "tally_run" } },
	.kernel_programs = { "queue_woken", "queue_new", "queue_switch" },
	.takes = TAKES_GROUPING | TAKES_SAMPLE | WORKS_NATIVELY,
	.configure = want_latency,
	.report = report_latency,
};

const struct view switches_view = {
	.name = "switches",
	.gate = GATE_RUN,
	.probes = { { "run", "tally_run" } },
	.kernel_programs = { "tally_switch" },
	.takes = TAKES_GROUPING | TAKES_SAMPLE | WORKS_NATIVELY,
	.default_grouping = GROUP_THREAD,
	.report = report_switches,
};
