/* stat.c - `weft stat`: a service's always-on counters, as text, JSON or Prometheus metrics. */
#include "commands.h"
#include "stat/figures.h"
#include "stat/metrics.h"

enum { KEY_PROMETHEUS = FIRST_OWN_KEY, KEY_CGROUP, KEY_NO_DESCENDANTS };

struct stat_options {
	struct arguments common;
	const char *cgroup;
	bool prometheus, root_only;
};

static void check_options(const struct stat_options *options, struct argp_state *state)
{
	if (options->prometheus && options->common.json)
		argp_error(state, "choose one of --json and --prometheus");
	if (!options->cgroup == !options->common.pid)
		argp_error(state, "which processes? Give -p PID or --cgroup CGROUP");
	if (options->cgroup && options->root_only)
		argp_error(state, "--no-descendants goes with -p");
}

static error_t parse(int key, char *word, struct argp_state *state)
{
	struct stat_options *options = state->input;

	if (key == KEY_PROMETHEUS)
		options->prometheus = true;
	else if (key == KEY_NO_DESCENDANTS)
		options->root_only = true;
	else if (key == KEY_CGROUP && options->cgroup)
		argp_error(state, "give one cgroup: it covers those below it");
	else if (key == KEY_CGROUP)
		options->cgroup = word;
	else if (key == ARGP_KEY_END)
		check_options(options, state);
	else
		return arguments_parse(&options->common, key, word, state);
	return 0;
}

static void print_pairs(const char *title, json_t *pairs)
{
	const char *key;
	json_t *value;

	fputs(title, stdout);
	json_object_foreach(pairs, key, value)
	{
		if (json_is_string(value))
			printf(" %s=%s", key, json_string_value(value));
		else if (json_is_integer(value))
			printf(" %s=%lld", key, json_integer_value(value));
	}
	putchar('\n');
}

static void print_carriers(json_t *report)
{
	double interval = (double)count_in(report, "interval_ns");
	json_t *value;
	size_t i;

	fputs("queues", stdout);
	json_array_foreach(json_object_get(report, "queues"), i, value)
	{
		printf(" %zu=%lld", i, json_integer_value(value));
	}
	fputs("\nload", stdout);
	json_array_foreach(json_object_get(report, "carrier_cpu_ns"), i, value)
	{
		if (interval)
			printf(" %zu=%.0f%%", i,
			       MIN(100 * json_number_value(value) / interval, 100));
		else
			printf(" %zu=%s", i, duration_text(json_number_value(value)).text);
	}
	putchar('\n');
}

static void print_member(const struct member *member, bool is_alone)
{
	const struct snapshot *now = member->now;

	if (!is_alone)
		printf("process %d \"%s\" %s threads=%lu kernel_threads=%lu%s%s\n",
		       member->target->pid, name_text(member->name).text, snapshot_state(now),
		       now->threads, now->kernel_threads, now->fallback ? ": " : "",
		       now->fallback ?: "");
	if (now->active && !snapshot_multiplexes(now)) {
		g_autofree char *cause = holders_text(
			&member->target->layout, &g_array_index(now->holders, struct holders, 0));

		printf("most threads of process %d hold kernel threads (%lu of %lu): the reason is %s\n",
		       member->target->pid, now->promoted + now->leased, now->threads, cause);
	}
}

static void print_text(const struct service *service, json_t *report,
		       const struct distribution *latency)
{
	const char *group, *policy = text_in(report, "policy");
	json_t *value;
	size_t i;

	print_pairs("now", json_object_get(report, "now"));
	print_carriers(report);
	printf("latency %s\n", distribution_summary(latency).text);
	json_object_foreach(json_object_get(report, "counters"), group, value)
	{
		print_pairs(group, value);
	}
	if (policy)
		printf("policy %s\n", policy);
	json_array_foreach(json_object_get(report, "holders"), i, value)
	{
		print_pairs("holders", value);
	}
	for (i = 0; i < service->members->len; i++) {
		const struct member *member = service->members->pdata[i];

		print_member(member,
			     service->members->len == 1 && member->target->pid == service->root);
	}
}

/* `interval` is 0 for totals. */
static void report(const struct stat_options *options, const struct service *service,
		   int64_t interval)
{
	struct distribution latency;
	json_t *all = options->prometheus ? NULL : figures_of_service(service, interval, &latency);

	if (options->prometheus)
		metrics_print(service);
	else if (options->common.json)
		print_json(json_incref(all));
	else
		print_text(service, all, &latency);
	if (options->common.interval && !options->common.json)
		putchar('\n');
	json_decref(all);
	flush_output();
}

/* Metrics tell of a fallback themselves, and must not leave older ones standing. */
static void insist_on_weft(const struct stat_options *options, const struct service *service,
			   bool is_first)
{
	const struct member *fallen = NULL;

	if (!service->members->len && service->root)
		die(is_first ? "process %d is not under weft" :
			       "process %d has started a program that is not under weft",
		    service->root);
	if (!service->members->len && !options->prometheus && is_first)
		die("no process that can be read in %s is under weft", printable(service->folder));
	for (unsigned i = 0; i < service->members->len; i++) {
		const struct member *member = service->members->pdata[i];

		if (member->now->active)
			return;
		if (member->now->fallback && !fallen)
			fallen = member;
	}
	if (fallen && !options->prometheus)
		die("process %d runs on kernel threads: %s", fallen->target->pid,
		    fallen->now->fallback);
	if (service->root && is_first)
		error(0, 0, "weft is loaded in process %d, but runs no virtual threads there",
		      ((struct member *)service->members->pdata[0])->target->pid);
}

static const struct argp_option option_rows[] = {
	{ "pid", 'p', "PID", 0, "The process to look at, with its descendants", 0 },
	{ "no-descendants", KEY_NO_DESCENDANTS, NULL, 0, "Look at that process alone", 0 },
	{ "cgroup", KEY_CGROUP, "CGROUP", 0,
	  "Look at a cgroup and those below it: a folder, a path in the hierarchy or a systemd unit",
	  0 },
	JSON_OPTION,
	{ "prometheus", KEY_PROMETHEUS, NULL, 0, "Print Prometheus metrics, always as totals", 0 },
	{ 0 },
};

static const struct argp parser = {
	.options = option_rows,
	.parser = parse,
	.args_doc = "-p PID [INTERVAL [COUNT]]\n--cgroup CGROUP [INTERVAL [COUNT]]",
	.doc = "Prints the counters of a service under weft: totals, or with an interval what each "
	       "one added. It takes the right to ptrace the processes, and does not disturb them. It "
	       "fails if weft has fallen back to kernel threads, except with --prometheus.\v"
	       "Examples:\n"
	       "  weft stat -p 1234\n"
	       "  weft stat -p 1234 --json 1 10\n"
	       "  weft stat --cgroup apache2.service --prometheus",
};

int stat_main(int argc, char **argv)
{
	struct stat_options options = { 0 };

	argp_parse(&parser, argc, argv, 0, NULL, &options);
	const struct arguments *common = &options.common;
	struct service *service = options.cgroup ?
					  service_of_cgroup(options.cgroup) :
					  service_of_process(common->pid, options.root_only);

	service_refresh(service);
	insist_on_weft(&options, service, true);
	int64_t last = monotonic_ns(), due = last;

	if (!common->interval)
		report(&options, service, 0);
	for (uint64_t i = 0; common->interval && (!common->count || i < common->count); i++) {
		due = MAX(due + common->interval, last);
		service_wait(service, due);
		service_refresh(service);
		insist_on_weft(&options, service, false);
		int64_t now = monotonic_ns();

		report(&options, service, now - last);
		last = now;
	}
	return EXIT_SUCCESS;
}
