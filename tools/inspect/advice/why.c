/* why.c - `weft why`: is weft helping a process that runs under it? */
#include "advice/switch_cost.h"
#include "advice/verdict.h"
#include "commands.h"

enum { KEY_MEASURE = FIRST_OWN_KEY, MOST_NAMES = 3, MOST_SITES = 3 };
enum { MOST_THREADS_MEASURED = 10000 };

struct why_options {
	struct arguments common;
	bool measures;
};

struct naming {
	const struct snapshot *snapshot;
	GHashTable *causes; /* by the address of a kernel thread's record */
	json_t *holders;
};

static bool has_item(json_t *array, json_t *item)
{
	for (size_t i = 0; i < json_array_size(array); i++)
		if (json_equal(json_array_get(array, i), item))
			return true;
	return false;
}

static void note_name(const struct thread_view *t, void *data)
{
	const struct naming *naming = data;
	const struct cause *cause = g_hash_table_lookup(naming->causes, (void *)t->own_kthread);
	const GArray *holders = naming->snapshot->holders;

	for (unsigned i = 0; cause && i < holders->len; i++) {
		json_t *names = json_object_get(json_array_get(naming->holders, i), "names");

		if (!cause_equals(*cause, g_array_index(holders, struct holders, i).cause) ||
		    json_array_size(names) == MOST_NAMES)
			continue;
		json_t *name = name_json(t->name);

		if (!has_item(names, name))
			json_array_append(names, name);
		json_decref(name);
	}
}

/* Each cause, with a few of its threads' names. */
static json_t *named_holders(const struct evidence *evidence)
{
	const struct snapshot *now = evidence->now;
	g_autoptr(GHashTable) causes = g_hash_table_new(NULL, NULL);
	struct naming naming = { now, causes,
				 holders_json(&evidence->target->layout, now->holders) };

	for (unsigned i = 0; i < now->holders->len; i++)
		put(json_array_get(naming.holders, i), "names", json_array());
	for (unsigned i = 0; i < now->carriers->len; i++) {
		struct carrier_view *c = &g_array_index(now->carriers, struct carrier_view, i);

		g_hash_table_insert(causes, (void *)c->address, &c->cause);
	}
	if (now->holders->len && !target_visit_threads(evidence->target, now, note_name, &naming))
		target_lost(evidence->target);
	return naming.holders;
}

static json_t *sites_json(const struct evidence *evidence)
{
	struct unwinder *unwinder = NULL;
	json_t *sites = json_array();

	for (unsigned i = 0; i < MIN(evidence->sites->len, MOST_SITES); i++) {
		const struct trap_site *site = &g_array_index(evidence->sites, struct trap_site, i);

		if (site->traps == 1) /* it was patched then */
			break;
		unwinder = unwinder ?: unwinder_new(evidence->target->pid);
		g_autoptr(GPtrArray) frames =
			unwind(unwinder, &(struct stack){ .registers[RIP] = site->address });
		const struct frame *frame = frames->pdata[0];

		json_array_append_new(sites,
				      json_pack("{ss ss ss so sf}", "call",
						syscall_text(site->call).text, "function",
						frame->function, "module", frame->module, "address",
						json_sprintf("0x%lx", site->address), "per_second",
						(double)site->traps / evidence->window.seconds));
	}
	return sites;
}

static uint64_t count_virtual(const struct snapshot *now)
{
	return now->threads - MIN(now->promoted + now->leased, now->threads);
}

static void print_as_json(const struct evidence *evidence, const struct verdict *verdict)
{
	const struct snapshot *now = evidence->now;
	const struct window *w = &evidence->window;
	json_t *changes = json_array();

	for (unsigned i = 0; i < verdict->changes->len; i++)
		json_array_append_new(changes, json_string(verdict->changes->pdata[i]));
	print_json(json_pack(
		"{si ss ss so ss ss? so so so so so sf sf sf sf sf sf sf so so}", "pid",
		evidence->target->pid, "verdict", verdict->word, "why", verdict->why, "changes",
		changes, "state", snapshot_state(now), "policy", now->policy, "threads",
		count_json(now->threads), "virtual", count_json(count_virtual(now)), "carriers",
		count_json(now->shared_carriers), "kernel_threads", count_json(now->kernel_threads),
		"holders", named_holders(evidence), "cpus_used", w->cpu_ns / w->seconds / SECOND,
		"carrier_wait_share", evidence_starved_share(evidence), "switches_per_second",
		w->virtual_switches / w->seconds, "kernel_switches_per_second",
		w->kernel_switches / w->seconds, "saved_cpu_share", evidence_saved_share(evidence),
		"traps_per_second", w->traps / w->seconds, "trap_cpu_share",
		evidence_trap_share(evidence), "trapping", sites_json(evidence), "measured",
		evidence->comparison ? comparison_json(evidence->comparison) : json_null()));
}

static void print_holders(const struct evidence *evidence)
{
	json_t *all = named_holders(evidence), *some;
	size_t i;

	json_array_foreach(all, i, some)
	{
		g_autofree char *cause =
			holders_text(&evidence->target->layout,
				     &g_array_index(evidence->now->holders, struct holders, i));
		json_t *names = json_object_get(some, "names");

		printf("  %-9s %lu for %s", text_in(some, "kind"), count_in(some, "threads"),
		       cause);
		if (count_in(some, "inherited"))
			printf(" (%lu by inheritance)", count_in(some, "inherited"));
		for (size_t k = 0; k < json_array_size(names); k++) {
			g_autofree char *name =
				printable(json_string_value(json_array_get(names, k)));

			printf("%s \"%s\"", k ? "," : ":", name);
		}
		putchar('\n');
	}
	json_decref(all);
}

static void print_traps(const struct evidence *evidence)
{
	json_t *sites = sites_json(evidence), *site;
	size_t i;

	printf("  traps     %.0f a second, which cost about %.0f%% of its CPU time\n",
	       evidence->window.traps / evidence->window.seconds,
	       100 * evidence_trap_share(evidence));
	json_array_foreach(sites, i, site)
	{
		printf("            %.0f for %s at %s\n",
		       json_number_value(json_object_get(site, "per_second")),
		       text_in(site, "call"), text_in(site, "function"));
	}
	json_decref(sites);
}

static void print_text(const struct evidence *evidence, const struct verdict *verdict)
{
	const struct snapshot *now = evidence->now;
	const struct window *w = &evidence->window;
	char name[NAME_BYTES];

	process_name(evidence->target->pid, name);
	printf("process %d \"%s\", policy %s\n", evidence->target->pid, name_text(name).text,
	       now->policy ?: "unknown");
	if (now->active) {
		printf("  threads   %lu, with %lu virtual\n", now->threads, count_virtual(now));
		print_holders(evidence);
		printf("  CPUs      %.2f used; %lu carriers wait for one %.0f%% of the time\n",
		       w->cpu_ns / w->seconds / SECOND, now->shared_carriers,
		       100 * evidence_starved_share(evidence));
		printf("  switches  %.0f a second by weft and %.0f by the kernel, which saves about "
		       "%.0f%% of its CPU time\n",
		       w->virtual_switches / w->seconds, w->kernel_switches / w->seconds,
		       100 * evidence_saved_share(evidence));
		print_traps(evidence);
	}
	if (evidence->comparison)
		comparison_print(evidence->comparison);
	printf("Is weft helping? %s. %s\n", verdict->word, verdict->why);
	for (unsigned i = 0; i < verdict->changes->len; i++)
		printf("To change: %s\n", (char *)verdict->changes->pdata[i]);
}

static error_t parse(int key, char *word, struct argp_state *state)
{
	struct why_options *options = state->input;

	if (key == ARGP_KEY_ARG && options->common.interval)
		return ARGP_ERR_UNKNOWN;
	if (key != KEY_MEASURE)
		return arguments_parse(&options->common, key, word, state);
	options->measures = true;
	return 0;
}

static const struct argp parser = {
	.options =
		(const struct argp_option[]){
			PID_OPTION,
			JSON_OPTION,
			{ "measure", KEY_MEASURE, NULL, 0,
			  "Also give every thread a kernel thread for DURATION (3s), and compare",
			  0 },
			{ 0 } },
	.parser = parse,
	.args_doc = "-p PID [DURATION]",
	.doc = "Watches a process under weft, for a second unless told otherwise, and says whether weft "
	       "helps it: which threads hold kernel threads and since which call, what still traps, "
	       "and what to change. It takes the right to ptrace the process. Run it under the usual "
	       "load.\v"
	       "Examples:\n"
	       "  weft why -p \"$(pidof mariadbd)\"\n"
	       "  weft why -p 1234 --measure 10",
};

int why_main(int argc, char **argv)
{
	struct why_options options = { 0 };
	struct comparison comparison;

	argp_parse(&parser, argc, argv, 0, NULL, &options);
	struct evidence evidence = { .target = target_open(options.common.pid) };
	g_autoptr(GArray) sites_before = trap_sites_read(evidence.target);
	int64_t span = options.measures	       ? MIN(options.common.interval ?: SECOND, SECOND) :
		       options.common.interval ?:
						 SECOND;

	evidence.now = window_add(&evidence.window, evidence.target,
				  target_is_active(evidence.target) ? span : 0);
	evidence.sites = trap_sites_since(evidence.target, sites_before);
	if (options.measures && evidence.now->threads > MOST_THREADS_MEASURED)
		die("process %d has %lu threads, and --measure gives kernel threads to at most %d",
		    options.common.pid, evidence.now->threads, MOST_THREADS_MEASURED);
	if (options.measures && evidence.now->active) {
		comparison =
			comparison_make(evidence.target, options.common.interval ?: 3 * SECOND);
		evidence.comparison = &comparison;
	}
	evidence.switch_ns = switch_cost_ns();
	struct verdict verdict = verdict_reach(&evidence);

	if (options.common.json)
		print_as_json(&evidence, &verdict);
	else
		print_text(&evidence, &verdict);
	g_free(verdict.why);
	g_ptr_array_unref(verdict.changes);
	return EXIT_SUCCESS;
}
