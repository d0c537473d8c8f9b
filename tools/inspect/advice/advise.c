/* advise.c - `weft advise`: would virtual threads help a process that runs on kernel threads? */
#include <sched.h>

#include "../program.h"
#include "advice/switch_cost.h"
#include "advice/waits.h"
#include "commands.h"
#include "process/target.h"

/* Of its CPU time. The estimate is a least, since it leaves out cold caches and other CPUs' wakes.
 */
#define WORTHWHILE_SHARE 0.05
#define NOTICEABLE_SHARE 0.02
/* With fewer active threads for each CPU, each would wake a carrier for itself, or get a lease. */
enum { CROWD_FOR_EACH_CPU = 4, MANY_THREADS = 1000 };

struct findings {
	unsigned threads, active_threads, cpus;
	double seconds, cpu_ns, queued_ns, waited_ns, voluntary, involuntary;
	double waits[WAIT_KINDS]; /* shares of the voluntary switches */
	double switch_ns, switches_per_second, switch_share, mean_wait_ns, waiter_share;
	double spared_per_second, spared_share;
	bool was_denied;
	const char *obstacle; /* completes "The program ..." */
};

static void add_thread(struct findings *f, const struct kernel_thread *now,
		       const struct kernel_thread *before, const unsigned *samples)
{
	double cpu_ns = (double)(now->cpu_ns - before->cpu_ns);
	double queued_ns = (double)(now->queued_ns - before->queued_ns);
	double voluntary = (double)(now->voluntary - before->voluntary), sampled = 0;

	f->threads++;
	f->active_threads += cpu_ns > 0;
	f->cpu_ns += cpu_ns;
	f->queued_ns += queued_ns;
	f->voluntary += voluntary;
	f->involuntary += (double)(now->involuntary - before->involuntary);
	/* A thread that slept throughout says nothing about how long a wait takes. */
	if (voluntary)
		f->waited_ns += MAX(f->seconds * SECOND - cpu_ns - queued_ns, 0);
	for (unsigned kind = 0; samples && kind < WAIT_KINDS; kind++)
		sampled += samples[kind];
	for (unsigned kind = 0; samples && kind < WAIT_KINDS; kind++)
		f->waits[kind] += voluntary * samples[kind] / sampled;
}

static void watch(pid_t pid, int handle, int64_t span, struct findings *f)
{
	static const struct kernel_thread newborn;
	int64_t began = monotonic_ns();
	g_autoptr(GHashTable) before = kernel_threads_read(pid);
	struct wait_samples samples = waits_sample(pid, handle, monotonic_ns() + span);

	f->seconds = (double)(monotonic_ns() - began) / SECOND;
	g_autoptr(GHashTable) after = kernel_threads_read(pid);
	GHashTableIter each;
	void *tid, *thread;

	if (!process_outlives(handle, 0))
		die("process %d exited while it was being watched", pid);
	g_hash_table_iter_init(&each, after);
	while (g_hash_table_iter_next(&each, &tid, &thread))
		add_thread(f, thread, g_hash_table_lookup(before, tid) ?: &newborn,
			   g_hash_table_lookup(samples.by_thread, tid));
	if (!f->threads)
		die("cannot read /proc/%d/task/*/schedstat", pid);
	f->was_denied = samples.was_denied;
	g_hash_table_destroy(samples.by_thread);
}

static const char *find_obstacle(pid_t pid)
{
	g_autofree char *program = process_path(pid, "exe");
	int policy = sched_getscheduler(pid) & ~SCHED_RESET_ON_FORK;

	if (policy == SCHED_FIFO || policy == SCHED_RR || policy == SCHED_DEADLINE)
		return "has a real-time policy";
	return program_obstacle(program);
}

/* A wait for an event saves a switch only if the carrier has something else to run. */
static double count_spared(const struct findings *f)
{
	bool is_crowd = f->active_threads > CROWD_FOR_EACH_CPU * f->cpus;
	double busy = is_crowd ? MIN((f->cpu_ns + f->queued_ns) / f->seconds / SECOND, 1) : 0;
	double parked = f->waits[WAITS_FOR_THREAD] + f->waits[WAITS_FOR_EVENT] * busy;

	/* A thread that wakes another often loses its CPU to that one. */
	return (f->voluntary + MIN(f->involuntary, f->voluntary)) * parked;
}

static void derive(struct findings *f)
{
	double switches = f->voluntary + f->involuntary, sampled = 0;

	for (unsigned kind = 0; kind < WAIT_KINDS; kind++)
		sampled += f->waits[kind];
	for (unsigned kind = 0; kind < WAIT_KINDS; kind++)
		f->waits[kind] /= MAX(sampled, 1);
	f->switches_per_second = switches / f->seconds;
	f->switch_share = MIN(switches * f->switch_ns / MAX(f->cpu_ns, 1), 1);
	f->spared_per_second = count_spared(f) / f->seconds;
	f->spared_share = MIN(count_spared(f) * f->switch_ns / MAX(f->cpu_ns, 1), 1);
	f->mean_wait_ns = f->waited_ns / MAX(f->voluntary, 1);
	f->waiter_share = f->voluntary ? MIN(f->switch_ns / MAX(f->mean_wait_ns, 1), 1) : 0;
}

static const char *explain_no(const struct findings *f)
{
	if (f->switches_per_second < FEWEST_SWITCHES_PER_SECOND)
		return "It hardly switches: it computes, or it is idle. If it is idle, ask again under "
		       "load.";
	if (f->waits[WAITS_IN_KERNEL] >= 0.5)
		return "Its threads mostly wait for pages, files or other processes, and would keep "
		       "their kernel threads.";
	if (f->switch_share >= NOTICEABLE_SHARE)
		return "Its threads mostly wake one at a time, which takes a switch under weft too.";
	return "Switching takes too little of its CPU to matter.";
}

static const char *judge(const struct findings *f, char **why)
{
	bool spares = f->spared_per_second >= FEWEST_SWITCHES_PER_SECOND;

	if (f->threads == 1) {
		*why = g_strdup("It has one thread, and weft only schedules threads.");
	} else if (f->obstacle) {
		*why = g_strdup_printf("The program %s, so its threads would stay the kernel's.",
				       f->obstacle);
	} else if (spares && f->spared_share >= WORTHWHILE_SHARE && !f->was_denied) {
		*why = g_strdup(
			"Switching takes a large share of its CPU, and weft switches in user space.");
		return "yes";
	} else if (f->threads >= MANY_THREADS && f->waits[WAITS_IN_KERNEL] < 0.5) {
		*why = g_strdup(
			"It has so many threads that their number may be the limit. The gain would "
			"be concurrency and memory, more than CPU.");
		return "maybe";
	} else if (f->was_denied && f->switches_per_second >= FEWEST_SWITCHES_PER_SECOND &&
		   f->switch_share >= NOTICEABLE_SHARE && f->waits[WAITS_IN_KERNEL] < 0.5) {
		*why = g_strdup(
			"It switches often. To see what it waits for takes root, or its own user if "
			"kernel.yama.ptrace_scope is 0.");
		return "maybe";
	} else if (spares && f->spared_share >= NOTICEABLE_SHARE) {
		*why = g_strdup(
			"weft would spare it a few percent of its CPU. Measure before and after.");
		return "maybe";
	} else {
		*why = g_strdup(explain_no(f));
	}
	return "no";
}

static json_t *findings_json(pid_t pid, const struct findings *f, const char *verdict,
			     const char *why)
{
	return json_pack("{si ss ss si si sf sf sf sf sf sf sf s{sf sf sf}}", "pid", pid, "verdict",
			 verdict, "why", why, "threads", f->threads, "active_threads",
			 f->active_threads, "cpus_used", f->cpu_ns / f->seconds / SECOND,
			 "switches_per_second", f->switches_per_second, "switch_ns", f->switch_ns,
			 "switch_cpu_share", f->switch_share, "mean_wait_ns", f->mean_wait_ns,
			 "switch_wait_share", f->waiter_share, "spared_cpu_share", f->spared_share,
			 "waits", "thread", f->waits[WAITS_FOR_THREAD], "event",
			 f->waits[WAITS_FOR_EVENT], "kernel", f->waits[WAITS_IN_KERNEL]);
}

static void report(const struct arguments *arguments, const struct findings *f)
{
	g_autofree char *why = NULL;
	const char *verdict = judge(f, &why);

	if (arguments->json) {
		print_json(findings_json(arguments->pid, f, verdict, why));
		return;
	}
	printf("process %d, watched for %.1f s\n", arguments->pid, f->seconds);
	printf("  threads           %u, of which %u ran\n", f->threads, f->active_threads);
	printf("  CPUs used         %.2f of %u\n", f->cpu_ns / f->seconds / SECOND, f->cpus);
	printf("  switches          %.0f per second (%.0f involuntary)\n", f->switches_per_second,
	       f->involuntary / f->seconds);
	printf("  waits             %.0f%% for threads, %.0f%% for events, %.0f%% in the kernel\n",
	       100 * f->waits[WAITS_FOR_THREAD], 100 * f->waits[WAITS_FOR_EVENT],
	       100 * f->waits[WAITS_IN_KERNEL]);
	printf("  CPU on switching  %.1f%%, at %s a switch on this machine; weft would spare %.1f%%\n",
	       100 * f->switch_share, duration_text(f->switch_ns).text, 100 * f->spared_share);
	printf("  mean wait         %s, to which a switch adds at most %.2f%%\n",
	       duration_text(f->mean_wait_ns).text, 100 * f->waiter_share);
	printf("Would weft help? %s. %s\n", verdict, why);
}

static error_t parse(int key, char *word, struct argp_state *state)
{
	struct arguments *arguments = state->input;

	if (key == ARGP_KEY_ARG && arguments->interval)
		return ARGP_ERR_UNKNOWN;
	return arguments_parse(arguments, key, word, state);
}

static const struct argp parser = {
	.options = (const struct argp_option[]){ PID_OPTION, JSON_OPTION, { 0 } },
	.parser = parse,
	.args_doc = "-p PID [DURATION]",
	.doc = "Watches a process on kernel threads, for 3 seconds unless told otherwise, and says "
	       "whether weft would help it. Run it while the process is under its usual load.\v"
	       "Example:\n"
	       "  weft advise -p \"$(pidof mariadbd)\" 10",
};

int advise_main(int argc, char **argv)
{
	struct arguments arguments = { 0 };
	struct findings findings = { 0 };
	cpu_set_t allowed;

	argp_parse(&parser, argc, argv, 0, NULL, &arguments);
	int handle = process_open(arguments.pid);

	if (process_is_multiplexed(arguments.pid))
		die("process %d is under weft already: try `weft why`", arguments.pid);
	findings.cpus = sched_getaffinity(arguments.pid, sizeof(allowed), &allowed) ?
				g_get_num_processors() :
				(unsigned)CPU_COUNT(&allowed);
	findings.obstacle = find_obstacle(arguments.pid);
	watch(arguments.pid, handle, arguments.interval ?: 3 * SECOND, &findings);
	findings.switch_ns = switch_cost_ns();
	derive(&findings);
	report(&arguments, &findings);
	return EXIT_SUCCESS;
}
