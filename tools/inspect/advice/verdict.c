#include "advice/verdict.h"

#include <sys/syscall.h>

#include "advice/switch_cost.h"

#define NOTICEABLE_SHARE 0.03
/* Two windows of one load differ by about so much. */
#define NOISE 0.05
#define RATE_NOISE 0.2
#define STARVING_SHARE 0.5

enum { TRAP_NS = 3000, MANY_THREADS = 10000, FEWEST_TRAPS_PER_SECOND = 1000 };

static const struct {
	const char *reason, *cure;
} cures[] = {
	{ "process", "Make that call from a few threads only." },
	{ "namespace", "Enter the namespaces once, before the threads are started." },
	{ "security", "Drop those rights once, before the threads are started." },
	{ "priority", "Give the threads a few settings that they share, and no real-time policy." },
	{ "affinity", "Turn off the program's own placement, and use --cpus or --nodes." },
	{ "tracing", "Turn off the program's profiler, or what else follows single threads." },
	{ "io_uring", "Turn off the program's own use of io_uring." },
	{ "shared_lock", "If the program can, give it locks that no other process shares." },
	{ "blocking", "Use weft_spawn for work that only waits in calls." },
};

double evidence_saved_share(const struct evidence *evidence)
{
	const struct window *w = &evidence->window;
	double saved_ns = MAX(w->virtual_switches - w->kernel_switches, 0) * evidence->switch_ns;

	return saved_ns / MAX(w->cpu_ns + saved_ns, 1);
}

double evidence_trap_share(const struct evidence *evidence)
{
	return MIN(evidence->window.traps * TRAP_NS / MAX(evidence->window.cpu_ns, 1), 1);
}

double evidence_starved_share(const struct evidence *evidence)
{
	return MIN(evidence->window.starved_ns / evidence->window.seconds / SECOND, 1);
}

static bool traps_matter(const struct evidence *evidence)
{
	return evidence->window.traps >= FEWEST_TRAPS_PER_SECOND * evidence->window.seconds &&
	       evidence_trap_share(evidence) >= NOTICEABLE_SHARE;
}

static char *cure_holders(const struct evidence *evidence)
{
	const struct layout *layout = &evidence->target->layout;
	const struct holders *most = &g_array_index(evidence->now->holders, struct holders, 0);

	if (!g_strcmp0(evidence->now->policy, "kernel"))
		return NULL;
	for (size_t i = 0; !holders_are_leased(layout, most) && i < G_N_ELEMENTS(cures); i++)
		if (!strcmp(holders_reason(layout, most), cures[i].reason))
			return g_strdup(cures[i].cure);
	return g_strdup(
		"If this is its usual load, run it without weft: the kernel serves it as well.");
}

static char *cure_traps(const struct evidence *evidence)
{
	if (evidence->sites->len &&
	    g_array_index(evidence->sites, struct trap_site, 0).call == SYS_rt_sigreturn)
		return g_strdup(
			"Take fewer signals, as from a profiler: each handler's return traps.");
	return g_strdup("Make those calls through libc: code that is writable or generated is "
			"never patched.");
}

static GPtrArray *list_changes(const struct evidence *evidence)
{
	const struct snapshot *now = evidence->now;
	GPtrArray *changes = g_ptr_array_new_with_free_func(g_free);
	char *cure = now->active && !snapshot_multiplexes(now) ? cure_holders(evidence) : NULL;

	if (now->fallback)
		g_ptr_array_add(changes,
				g_strdup("Remove that cause and start it again. `weft doctor` "
					 "checks the place where it is to run."));
	if (now->active && !g_strcmp0(now->policy, "kernel"))
		g_ptr_array_add(changes, g_strdup_printf("Run `weft set -p %d --policy auto`.",
							 evidence->target->pid));
	if (cure)
		g_ptr_array_add(changes, cure);
	if (traps_matter(evidence))
		g_ptr_array_add(changes, cure_traps(evidence));
	if (evidence_starved_share(evidence) >= STARVING_SHARE)
		g_ptr_array_add(changes,
				g_strdup("Give its cgroup more CPU weight or quota: its carriers "
					 "wait for CPUs, and all their threads wait with them."));
	return changes;
}

#define SAY(answer, ...) ((struct verdict){ .word = (answer), .why = g_strdup_printf(__VA_ARGS__) })

static struct verdict judge_comparison(const struct comparison *comparison, double ratio)
{
	const struct window *own = &comparison->windows[0], *kernel = &comparison->windows[1];
	double pace = own->io_calls / own->seconds / (kernel->io_calls / kernel->seconds);

	if (pace < 1 - RATE_NOISE)
		return SAY("no",
			   "It makes only %.2f of the I/O calls that it makes with a kernel thread "
			   "for each thread.",
			   pace);
	return SAY(
		ratio <= 1 - NOISE ? "yes" :
		ratio >= 1 + NOISE ? "no" :
				     "hardly",
		"An I/O call takes %.2f of the CPU time that it takes with a kernel thread for each "
		"thread.",
		ratio);
}

static struct verdict judge_active(const struct evidence *evidence)
{
	const struct snapshot *now = evidence->now;
	const struct window *w = &evidence->window;
	double saved = evidence_saved_share(evidence);
	double ratio = evidence->comparison ? comparison_ratio(evidence->comparison) : 0;

	if (!g_strcmp0(now->policy, "kernel"))
		return ratio ? SAY("no",
				   "The policy is kernel. Under auto an I/O call takes %.2f of "
				   "the CPU time.",
				   ratio) :
			       SAY("no",
				   "The policy is kernel, so each thread that runs gets a kernel thread.");
	/* Traps cost the same under either policy, so a comparison does not see them. */
	if (traps_matter(evidence) && evidence_trap_share(evidence) > saved)
		return SAY("no", "Its traps cost more than its switches save.");
	if (!snapshot_multiplexes(now)) {
		g_autofree char *cause = holders_text(
			&evidence->target->layout, &g_array_index(now->holders, struct holders, 0));

		return SAY("no", "Most of its threads hold kernel threads: the reason is %s.",
			   cause);
	}
	if (evidence->comparison && ratio)
		return judge_comparison(evidence->comparison, ratio);
	if (saved >= NOTICEABLE_SHARE &&
	    w->virtual_switches >= FEWEST_SWITCHES_PER_SECOND * w->seconds)
		return SAY("yes", "It switches in user space, which saves it CPU time.");
	if (now->threads >= MANY_THREADS)
		return SAY("yes",
			   "So many kernel threads would take much memory, and near the limits.");
	if (w->cpu_ns + w->starved_ns < NOISE * w->seconds * SECOND)
		return SAY("unknown", "It is all but idle. Ask again under load.");
	return SAY("hardly", "It spares the kernel few switches, for the CPU time that it uses.");
}

struct verdict verdict_reach(const struct evidence *evidence)
{
	const struct snapshot *now = evidence->now;
	struct verdict verdict =
		now->active ? judge_active(evidence) :
		now->fallback ?
			      SAY("no", "It runs on kernel threads: %s.", now->fallback) :
			      SAY("no", "weft is dormant, since the process runs no second thread. "
					"`weft stat` lists its descendants.");

	verdict.changes = list_changes(evidence);
	return verdict;
}
