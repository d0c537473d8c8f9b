/* stat.c - `weft stat`: the always-on counters, as text, JSON or Prometheus metrics. */
#include "commands.h"
#include "process/target.h"

enum { KEY_PROMETHEUS = FIRST_OWN_KEY };

struct stat_options {
	struct arguments common;
	bool prometheus;
};

static error_t parse(int key, char *word, struct argp_state *state)
{
	struct stat_options *options = state->input;

	if (key == ARGP_KEY_END && options->prometheus && options->common.json)
		argp_error(state, "choose one of --json and --prometheus");
	if (key != KEY_PROMETHEUS)
		return arguments_parse(&options->common, key, word, state);
	options->prometheus = true;
	return 0;
}

static json_t *gauges_json(const struct snapshot *now)
{
	return json_pack("{so so so so so so}", "threads", count_json(now->threads), "ready",
			 count_json(now->queued), "carriers", count_json(now->shared_carriers),
			 "promoted", count_json(now->promoted), "pool_threads",
			 count_json(now->pool_threads), "leased", count_json(now->leased));
}

static json_t *group_in(json_t *groups, const char *name)
{
	if (!json_object_get(groups, name))
		put(groups, name, json_object());
	return json_object_get(groups, name);
}

/* An object for each group, with what has been counted since `before`. */
static json_t *counters_json(const struct layout *layout, const struct snapshot *now,
			     const struct snapshot *before)
{
	json_t *groups = json_object();

	for (unsigned i = 0; i < layout->counter_count; i++)
		put(group_in(groups, layout->counters[i].group), layout->counters[i].key,
		    count_json(now->counters[i] - before->counters[i]));
	for (unsigned i = 0; i < MAX_REASONS; i++)
		if (layout_can_resume_from(layout, i))
			put(group_in(groups, "switches"), layout->reasons[i],
			    count_json(now->switches[i] - before->switches[i]));
	return groups;
}

static json_t *queues_json(const struct snapshot *now)
{
	json_t *lengths = json_array();

	for (unsigned i = 0; i < now->shared_carriers; i++)
		json_array_append_new(
			lengths,
			count_json(g_array_index(now->carriers, struct carrier_view, i).queued));
	return lengths;
}

static void print_pairs(const char *title, json_t *pairs)
{
	const char *key;
	json_t *value;

	fputs(title, stdout);
	json_object_foreach(pairs, key, value)
	{
		printf(" %s=%lld", key, json_integer_value(value));
	}
	putchar('\n');
}

static void print_text(json_t *report, const struct distribution *latency)
{
	const char *group, *policy = json_string_value(json_object_get(report, "policy"));
	json_t *value;
	size_t i;

	print_pairs("now", json_object_get(report, "now"));
	fputs("queues", stdout);
	json_array_foreach(json_object_get(report, "queues"), i, value)
	{
		printf(" %zu=%lld", i, json_integer_value(value));
	}
	printf("\nlatency %s\n", distribution_summary(latency).text);
	json_object_foreach(json_object_get(report, "counters"), group, value)
	{
		print_pairs(group, value);
	}
	if (policy)
		printf("policy %s\n", policy);
}

static void print_histogram(const char *labels, const struct distribution *latency)
{
	enum { FIRST_BOUND_NS = 256, BUCKETS_PER_BOUND = 2 * HISTOGRAM_STEPS, BOUNDS = 13 };
	unsigned bucket = 0, end = histogram_bucket(FIRST_BOUND_NS);
	uint64_t below = 0, count = distribution_count(latency);

	puts("# HELP weft_latency_seconds Time from ready to running, estimated from a sample.\n"
	     "# TYPE weft_latency_seconds histogram");
	for (unsigned i = 0; i < BOUNDS; i++, end += BUCKETS_PER_BOUND) {
		for (; bucket < end; bucket++)
			below += latency->buckets[bucket];
		printf("weft_latency_seconds_bucket{%s,le=\"%.10g\"} %lu\n", labels,
		       (double)histogram_floor(end) / SECOND, below);
	}
	printf("weft_latency_seconds_bucket{%s,le=\"+Inf\"} %lu\n", labels, count);
	printf("weft_latency_seconds_sum{%s} %.9f\n", labels, (double)latency->total_ns / SECOND);
	printf("weft_latency_seconds_count{%s} %lu\n", labels, count);
}

static char *process_labels(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/comm", pid);
	g_autofree char *name = NULL;
	gsize length = 0;

	if (g_file_get_contents(path, &name, &length, NULL) && length)
		name[length - 1] = '\0';
	g_autoptr(GString) value = g_string_new(name_text(name ?: "").text);

	g_string_replace(value, "\\", "\\\\", 0);
	g_string_replace(value, "\"", "\\\"", 0);
	return g_strdup_printf("pid=\"%d\",name=\"%s\"", pid, value->str);
}

static void print_prometheus(pid_t pid, json_t *report, const struct distribution *latency)
{
	g_autofree char *labels = process_labels(pid);
	const char *group, *key, *policy = json_string_value(json_object_get(report, "policy"));
	json_t *pairs, *value;

	json_object_foreach(json_object_get(report, "now"), key, value)
	{
		printf("# TYPE weft_%s gauge\nweft_%s{%s} %lld\n", key, key, labels,
		       json_integer_value(value));
	}
	json_object_foreach(json_object_get(report, "counters"), group, pairs)
	{
		json_object_foreach(pairs, key, value)
		{
			printf("# TYPE weft_%s_%s_total counter\nweft_%s_%s_total{%s} %lld\n",
			       group, key, group, key, labels, json_integer_value(value));
		}
	}
	if (policy)
		puts("# TYPE weft_policy gauge");
	for (const char *const *word = policy_words; policy && *word; word++)
		printf("weft_policy{%s,policy=\"%s\"} %d\n", labels, *word, !strcmp(*word, policy));
	print_histogram(labels, latency);
}

static void report(const struct stat_options *options, const struct target *target,
		   const struct snapshot *now, const struct snapshot *before)
{
	struct distribution latency = now->latency;

	distribution_subtract(&latency, &before->latency);
	json_t *all = json_pack("{si sb ss? so so so so so}", "pid", target->pid, "active",
				now->active, "policy", now->policy, "interval_ns",
				before->time ? count_json(now->time - before->time) : json_null(),
				"now", gauges_json(now), "queues", queues_json(now), "latency",
				distribution_json(&latency), "counters",
				counters_json(&target->layout, now, before));

	if (options->common.json)
		print_json(json_incref(all));
	else if (options->prometheus)
		print_prometheus(target->pid, all, &latency);
	else
		print_text(all, &latency);
	if (options->common.interval && !options->common.json)
		putchar('\n');
	json_decref(all);
	flush_output();
}

static struct snapshot *take(struct target *target)
{
	struct snapshot *snapshot = snapshot_take(target);

	if (!snapshot)
		target_lost(target);
	return snapshot;
}

static const struct argp parser = {
	.options =
		(const struct argp_option[]){
			PID_OPTION,
			JSON_OPTION,
			{ .name = "prometheus",
			  .key = KEY_PROMETHEUS,
			  .doc = "Print Prometheus metrics, always as totals" },
			{ 0 } },
	.parser = parse,
	.args_doc = "-p PID [INTERVAL [COUNT]]",
	.doc = "Prints the counters of a process under weft: totals, or with an interval what each "
	       "one added. It needs no root, and does not disturb the process.\v"
	       "Examples:\n"
	       "  weft stat -p 1234\n"
	       "  weft stat -p 1234 --json 1 10",
};

int stat_main(int argc, char **argv)
{
	static const struct snapshot beginning;
	struct stat_options options = { 0 };

	argp_parse(&parser, argc, argv, 0, NULL, &options);
	const struct arguments *common = &options.common;
	struct target *target = target_open(common->pid);
	struct snapshot *last = take(target);
	int64_t due = last->time;

	if (!last->active)
		error(0, 0, "weft is loaded in process %d, but runs no virtual threads there",
		      common->pid);
	if (!common->interval)
		report(&options, target, last, &beginning);
	for (uint64_t i = 0; common->interval && (!common->count || i < common->count); i++) {
		due = MAX(due + common->interval, last->time);
		process_outlives(target->handle, due);
		struct snapshot *now = take(target);

		report(&options, target, now, options.prometheus ? &beginning : last);
		snapshot_free(last);
		last = now;
	}
	snapshot_free(last);
	return EXIT_SUCCESS;
}
