/* advise.c - `weft advise`: would virtual threads help a process that runs on kernel threads? */
#include <sched.h>
#include <semaphore.h>

#include "commands.h"
#include "process/target.h"

/* Below this share of its CPU, or with so little switching, a process has nothing to gain. */
#define WORTHWHILE_SHARE 0.10
#define NOTICEABLE_SHARE 0.03
enum { FEWEST_SWITCHES_PER_SECOND = 1000, MANY_THREADS = 1000, CALIBRATION_ROUNDS = 5000 };

struct findings {
	unsigned threads, active_threads, cpus;
	double seconds, cpu_ns, waited_ns, voluntary, involuntary;
	double switch_ns, switches_per_second, switch_share, mean_wait_ns, waiter_share;
};

static GHashTable *read_threads(pid_t pid)
{
	g_autofree char *folder = g_strdup_printf("/proc/%d/task", pid);
	g_autoptr(GArray) ids = list_ids(folder);
	GHashTable *threads = g_hash_table_new_full(NULL, NULL, NULL, g_free);

	for (unsigned i = 0; i < ids->len; i++) {
		pid_t tid = g_array_index(ids, pid_t, i);
		struct kernel_thread thread;

		if (kernel_thread_read(pid, tid, &thread))
			g_hash_table_insert(threads, GINT_TO_POINTER(tid),
					    g_memdup2(&thread, sizeof(thread)));
	}
	return threads;
}

static void add_thread(struct findings *f, const struct kernel_thread *now,
		       const struct kernel_thread *before)
{
	double cpu_ns = (double)(now->cpu_ns - before->cpu_ns);
	double busy_ns = cpu_ns + (double)(now->queued_ns - before->queued_ns);

	f->threads++;
	f->active_threads += cpu_ns > 0;
	f->cpu_ns += cpu_ns;
	f->voluntary += (double)(now->voluntary - before->voluntary);
	f->involuntary += (double)(now->involuntary - before->involuntary);
	/* A thread that slept throughout says nothing about how long a wait takes. */
	if (now->voluntary != before->voluntary)
		f->waited_ns += MAX(f->seconds * SECOND - busy_ns, 0);
}

static void watch(pid_t pid, int handle, int64_t span, struct findings *f)
{
	static const struct kernel_thread newborn;
	int64_t began = monotonic_ns();
	g_autoptr(GHashTable) before = read_threads(pid);

	process_outlives(handle, began + span);
	f->seconds = (double)(monotonic_ns() - began) / SECOND;
	g_autoptr(GHashTable) after = read_threads(pid);
	GHashTableIter each;
	void *tid, *thread;

	if (!process_outlives(handle, 0))
		die("process %d exited while it was being watched", pid);
	g_hash_table_iter_init(&each, after);
	while (g_hash_table_iter_next(&each, &tid, &thread))
		add_thread(f, thread, g_hash_table_lookup(before, tid) ?: &newborn);
	if (!f->threads)
		die("cannot read /proc/%d/task/*/schedstat", pid);
}

static void *bounce(void *data)
{
	sem_t *turns = data;

	for (unsigned i = 0; i < CALIBRATION_ROUNDS; i++) {
		sem_wait(&turns[0]);
		sem_post(&turns[1]);
	}
	return NULL;
}

static int64_t own_cpu_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
	return time_from_timespec(time);
}

/* The CPU time of a hand-off between two kernel threads on one CPU: the least that a switch costs.
 */
static double measure_switch_ns(void)
{
	cpu_set_t here = { 0 };
	sem_t turns[2];

	CPU_SET(sched_getcpu(), &here);
	sched_setaffinity(0, sizeof(here), &here);
	sem_init(&turns[0], 0, 0);
	sem_init(&turns[1], 0, 0);
	GThread *partner = g_thread_new("bounce", bounce, turns);
	int64_t began = own_cpu_ns();

	for (unsigned i = 0; i < CALIBRATION_ROUNDS; i++) {
		sem_post(&turns[0]);
		sem_wait(&turns[1]);
	}
	g_thread_join(partner);
	return (double)(own_cpu_ns() - began) / (2 * CALIBRATION_ROUNDS);
}

static void derive(struct findings *f)
{
	double switches = f->voluntary + f->involuntary;

	f->switches_per_second = switches / f->seconds;
	f->switch_share = MIN(switches * f->switch_ns / MAX(f->cpu_ns, 1), 1);
	f->mean_wait_ns = f->waited_ns / MAX(f->voluntary, 1);
	f->waiter_share = f->voluntary ? MIN(f->switch_ns / MAX(f->mean_wait_ns, 1), 1) : 0;
}

static const char *judge(const struct findings *f, const char **why)
{
	bool switches = f->switches_per_second >= FEWEST_SWITCHES_PER_SECOND;

	if (f->threads == 1) {
		*why = "It has one thread, and weft only schedules threads.";
		return "no";
	}
	if (switches && f->switch_share >= WORTHWHILE_SHARE) {
		*why = "Switching takes a large share of its CPU, and weft switches in user space.";
		return "yes";
	}
	if (f->threads >= MANY_THREADS) {
		*why = "Switching costs it little, but it has so many threads that their number may be "
		       "the limit. The gain would be concurrency and memory, not CPU.";
		return "maybe";
	}
	if (switches && f->switch_share >= NOTICEABLE_SHARE && f->active_threads > f->cpus) {
		*why = "Switching takes a few percent of its CPU. Measure before and after.";
		return "maybe";
	}
	*why = switches ?
		       "Switching takes too little of its CPU to matter." :
		       "It hardly switches: it computes, or it is idle. If it is idle, ask again "
		       "under load.";
	return "no";
}

static void report(const struct arguments *arguments, const struct findings *f)
{
	const char *why, *verdict = judge(f, &why);

	if (arguments->json) {
		print_json(json_pack("{si ss ss si si sf sf sf sf sf sf}", "pid", arguments->pid,
				     "verdict", verdict, "why", why, "threads", f->threads,
				     "active_threads", f->active_threads, "cpus_used",
				     f->cpu_ns / f->seconds / SECOND, "switches_per_second",
				     f->switches_per_second, "switch_ns", f->switch_ns,
				     "switch_cpu_share", f->switch_share, "mean_wait_ns",
				     f->mean_wait_ns, "switch_wait_share", f->waiter_share));
		return;
	}
	printf("process %d, watched for %.1f s\n", arguments->pid, f->seconds);
	printf("  threads           %u, of which %u ran\n", f->threads, f->active_threads);
	printf("  CPUs used         %.2f of %u\n", f->cpu_ns / f->seconds / SECOND, f->cpus);
	printf("  switches          %.0f per second (%.0f involuntary)\n", f->switches_per_second,
	       f->involuntary / f->seconds);
	printf("  CPU on switching  %.1f%%, at %s a switch on this machine\n",
	       100 * f->switch_share, duration_text(f->switch_ns).text);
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
		die("process %d is under weft already: try `weft stat`", arguments.pid);
	findings.cpus = sched_getaffinity(arguments.pid, sizeof(allowed), &allowed) ?
				g_get_num_processors() :
				(unsigned)CPU_COUNT(&allowed);
	watch(arguments.pid, handle, arguments.interval ?: 3 * SECOND, &findings);
	findings.switch_ns = measure_switch_ns();
	derive(&findings);
	report(&arguments, &findings);
	return EXIT_SUCCESS;
}
