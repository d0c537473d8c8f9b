#include "stat/metrics.h"

#include "stat/figures.h"

/* A metric's samples must stand together, so they are gathered first. */
struct page {
	GPtrArray *texts;
	GHashTable *text_by_name;
	const char *labels; /* of the process in hand */
};

/* A name that ends with '_' stands for a group, and its help is followed by the key. */
static const struct {
	const char *name, *help;
} helps[] = {
	{ "processes", "Processes of the service, by how they stand with weft." },
	{ "active", "1 if weft schedules the process's threads." },
	{ "fallback", "1 if weft is loaded, but has left the process on kernel threads for good." },
	{ "multiplexing", "1 if weft is active, unless most threads hold a kernel thread each." },
	{ "threads", "Threads of the program that weft schedules." },
	{ "ready", "Threads that wait in a queue for a carrier." },
	{ "carriers", "Carriers, each of which runs threads on one CPU." },
	{ "promoted", "Threads that hold a kernel thread for state that only it can hold." },
	{ "leased", "Threads that hold a kernel thread for speed." },
	{ "holders",
	  "Threads that hold a kernel thread, by the reason and the call that began it." },
	{ "pool_threads", "Kernel threads that make a blocking call for a thread, or are idle." },
	{ "kernel_threads", "Kernel threads in the process, as the kernel counts them." },
	{ "policy", "1 for the policy that is in force." },
	{ "carrier_queue_length", "Threads that wait in a carrier's own queue." },
	{ "carrier_cpu_seconds_total",
	  "CPU time of a carrier's kernel thread. Its rate is the load." },
	{ "latency_seconds", "Time from ready to running, estimated from a sample." },
	{ "threads_created_total", "Threads that have been created." },
	{ "threads_exited_total", "Threads that have exited." },
	{ "scheduler_switches_total", "Switches from thread to thread in user space." },
	{ "scheduler_steals_total", "Times that a carrier took threads from another." },
	{ "scheduler_demotions_total", "Times that a thread no longer needed its kernel thread." },
	{ "classes_founded_total",
	  "Classes founded: sets of carriers for threads with one kernel state." },
	{ "classes_ended_total", "Classes that have lost their last thread." },
	{ "scheduler_remote_steals_total", "Times that a carrier took threads from another node." },
	{ "scheduler_rehomed_total", "Times that a thread's home moved to another node." },
	{ "scheduler_preemptions_total", "Times that a thread was made to give way." },
	{ "scheduler_handoffs_total", "Times that a carrier left a kernel thread that was stuck." },
	{ "scheduler_hog_moves_total", "Times that a thread moved to the carriers for hogs." },
	{ "scheduler_spared_wakes_total",
	  "Times that work was left to a carrier that was already up." },
	{ "leases_ended_total", "Leases that are over." },
	{ "io_waits_total", "Waits for a descriptor to become ready." },
	{ "io_batched_replies_total", "Sends that a busy carrier made in a row with others." },
	{ "io_ring_operations_total", "Sends that went through io_uring." },
	{ "io_ring_batches_total", "Batches of sends that were submitted to io_uring." },
	{ "io_pool_jobs_total", "Calls that the pool has made for threads." },
	{ "io_pool_threads_total", "Kernel threads that were started for the pool." },
	{ "sites_traps_total",
	  "Syscalls that reached weft by a signal, from code that is not patched." },
	{ "promotions_", "Threads that were promoted, for the reason" },
	{ "leases_", "Leases that began, for the reason" },
	{ "calls_", "The program's syscalls that took the route" },
	{ "switches_", "Switches to a thread that had last left its carrier for the reason" },
	{ "", "The runtime's count of" },
};

static char *help_for(const char *name)
{
	for (size_t i = 0;; i++) {
		const char *known = helps[i].name;

		if (!strcmp(name, known))
			return g_strdup(helps[i].help);
		if ((*known && !g_str_has_suffix(known, "_")) || !g_str_has_prefix(name, known))
			continue;
		const char *key = name + strlen(known), *suffix = g_strrstr(key, "_total");

		return g_strdup_printf("%s '%.*s'.", helps[i].help,
				       suffix ? (int)(suffix - key) : (int)strlen(key), key);
	}
}

static GString *text_of(struct page *page, const char *name, const char *type)
{
	GString *text = g_hash_table_lookup(page->text_by_name, name);

	if (text)
		return text;
	g_autofree char *help = help_for(name);

	text = g_string_new(NULL);
	g_string_printf(text, "# HELP weft_%s %s\n# TYPE weft_%s %s\n", name, help, name, type);
	g_hash_table_insert(page->text_by_name, g_strdup(name), text);
	g_ptr_array_add(page->texts, text);
	return text;
}

/* `more` is empty, or more labels with a comma before each. */
static void add(struct page *page, const char *name, const char *more, double value)
{
	g_string_append_printf(
		text_of(page, name, g_str_has_suffix(name, "_total") ? "counter" : "gauge"),
		"weft_%s{%s%s} %.*f\n", name, page->labels, more,
		value == (double)(uint64_t)value ? 0 : 9, value);
}

static char *label(const char *key, const char *value)
{
	g_autofree char *safe = printable(value);
	g_autoptr(GString) escaped = g_string_new(safe);

	g_string_replace(escaped, "\\", "\\\\", 0);
	g_string_replace(escaped, "\"", "\\\"", 0);
	return g_strdup_printf(",%s=\"%s\"", key, escaped->str);
}

static void add_histogram(struct page *page, const struct distribution *latency)
{
	enum { FIRST_BOUND_NS = 256, BUCKETS_PER_BOUND = 2 * HISTOGRAM_STEPS, BOUNDS = 13 };
	GString *text = text_of(page, "latency_seconds", "histogram");
	unsigned bucket = 0, end = histogram_bucket(FIRST_BOUND_NS);
	uint64_t below = 0, count = distribution_count(latency);

	for (unsigned i = 0; i < BOUNDS; i++, end += BUCKETS_PER_BOUND) {
		for (; bucket < end; bucket++)
			below += latency->buckets[bucket];
		g_string_append_printf(text, "weft_latency_seconds_bucket{%s,le=\"%.10g\"} %lu\n",
				       page->labels, (double)histogram_floor(end) / SECOND, below);
	}
	g_string_append_printf(text,
			       "weft_latency_seconds_bucket{%s,le=\"+Inf\"} %lu\n"
			       "weft_latency_seconds_sum{%s} %.9f\n"
			       "weft_latency_seconds_count{%s} %lu\n",
			       page->labels, count, page->labels,
			       (double)latency->total_ns / SECOND, page->labels, count);
}

static void add_counters(struct page *page, json_t *groups)
{
	const char *group, *key;
	json_t *pairs, *value;

	json_object_foreach(groups, group, pairs)
	{
		json_object_foreach(pairs, key, value)
		{
			g_autofree char *name = g_strdup_printf("%s_%s_total", group, key);

			add(page, name, "", json_number_value(value));
		}
	}
}

static void add_carriers(struct page *page, const struct snapshot *now)
{
	for (unsigned i = 0; i < now->shared_carriers; i++) {
		const struct carrier_view *c =
			&g_array_index(now->carriers, struct carrier_view, i);
		g_autofree char *carrier = g_strdup_printf(",carrier=\"%u\"", c->index);

		add(page, "carrier_queue_length", carrier, c->queued);
		add(page, "carrier_cpu_seconds_total", carrier, (double)c->cpu_ns / SECOND);
	}
}

static void add_holders(struct page *page, json_t *holders)
{
	for (size_t i = 0; i < json_array_size(holders); i++) {
		json_t *some = json_array_get(holders, i);
		g_autofree char *cause =
			g_strdup_printf(",reason=\"%s\",call=\"%s\"", text_in(some, "reason"),
					text_in(some, "call") ?: "");

		add(page, "holders", cause, (double)count_in(some, "threads"));
	}
}

static void add_member(struct page *page, const struct member *member)
{
	const struct snapshot *now = member->now;
	g_autofree char *name = label("name", name_text(member->name).text);
	g_autofree char *cgroup = member->cgroup ? label("cgroup", member->cgroup) : NULL;
	g_autofree char *labels =
		g_strdup_printf("pid=\"%d\"%s%s", member->target->pid, name, cgroup ?: "");
	struct distribution latency;
	json_t *figures = figures_of(member, NULL, &latency), *value;
	const char *key;

	page->labels = labels;
	add(page, "active", "", now->active);
	add(page, "fallback", "", now->fallback != NULL);
	add(page, "multiplexing", "", snapshot_multiplexes(now));
	json_object_foreach(json_object_get(figures, "now"), key, value)
	{
		add(page, key, "", json_number_value(value));
	}
	add_holders(page, json_object_get(figures, "holders"));
	add_carriers(page, now);
	add_counters(page, json_object_get(figures, "counters"));
	for (const char *const *word = policy_words; now->policy && *word; word++) {
		g_autofree char *policy = label("policy", *word);

		add(page, "policy", policy, !strcmp(*word, now->policy));
	}
	add_histogram(page, &latency);
	json_decref(figures);
	page->labels = NULL;
}

static void add_census(struct page *page, const struct service *service)
{
	static const char *const states[] = { "active", "dormant", "fallback" };
	g_autofree char *whole = service->root ? g_strdup_printf(",pid=\"%d\"", service->root) :
						 label("cgroup", service_cgroup(service));

	page->labels = whole + 1;
	for (size_t i = 0; i < G_N_ELEMENTS(states); i++) {
		g_autofree char *state = label("state", states[i]);
		unsigned count = 0;

		for (unsigned k = 0; k < service->members->len; k++) {
			const struct member *member = service->members->pdata[k];

			count += !strcmp(snapshot_state(member->now), states[i]);
		}
		add(page, "processes", state, count);
	}
	add(page, "processes", ",state=\"without_weft\"", service->without_weft);
	add(page, "processes", ",state=\"unreadable\"", service->unreadable);
	page->labels = NULL;
}

void metrics_print(const struct service *service)
{
	g_autoptr(GPtrArray) texts = g_ptr_array_new();
	g_autoptr(GHashTable) by_name =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct page page = { .texts = texts, .text_by_name = by_name };

	add_census(&page, service);
	for (unsigned i = 0; i < service->members->len; i++) {
		const struct member *member = service->members->pdata[i];

		/* Each shell of a service would leave a hundred series of zeros behind. */
		if (member->now->active || member->now->kernel_threads > 1 ||
		    member->target->pid == service->root)
			add_member(&page, member);
	}
	for (unsigned i = 0; i < texts->len; i++) {
		g_autofree char *text = g_string_free(texts->pdata[i], false);

		fputs(text, stdout);
	}
}
