#include "advice/window.h"

struct look {
	struct snapshot *snapshot;
	GHashTable *kernel_threads;
	uint64_t cpu_ns;
};

static struct look look_at(struct target *target)
{
	struct look look = { .kernel_threads = kernel_threads_read(target->pid),
			     .snapshot = snapshot_take(target) };

	look.cpu_ns = process_cpu_ns(target->pid);
	if (!look.snapshot)
		target_lost(target);
	return look;
}

static double count_kernel_switches(GHashTable *now, GHashTable *before)
{
	static const struct kernel_thread newborn;
	GHashTableIter each;
	void *tid, *value;
	double sum = 0;

	g_hash_table_iter_init(&each, now);
	while (g_hash_table_iter_next(&each, &tid, &value)) {
		const struct kernel_thread *new = value;
		const struct kernel_thread *old = g_hash_table_lookup(before, tid) ?: &newborn;

		sum += (double)(new->voluntary - MIN(old->voluntary, new->voluntary));
	}
	return sum;
}

static double queued_ns_of(pid_t tid, const struct look *now, const struct look *before)
{
	const struct kernel_thread *new =
		g_hash_table_lookup(now->kernel_threads, GINT_TO_POINTER(tid));
	const struct kernel_thread *old =
		g_hash_table_lookup(before->kernel_threads, GINT_TO_POINTER(tid));

	return !new ? 0 : (double)(new->queued_ns - MIN(old ? old->queued_ns : 0, new->queued_ns));
}

/* A spare may have held a carrier for any part of the time. */
static double count_starved_ns(const struct look *now, const struct look *before)
{
	const struct snapshot *snapshot = now->snapshot;
	double sum = 0, used = 0; /* an added carrier that has only slept says nothing */

	for (unsigned i = 0; i < snapshot->shared_carriers; i++) {
		const struct carrier_view *c =
			&g_array_index(snapshot->carriers, struct carrier_view, i);
		double queued = queued_ns_of(c->first_tid, now, before);

		if (c->tid != c->first_tid)
			queued += queued_ns_of(c->tid, now, before);
		sum += queued;
		used += queued > 0 || c->first_tid;
	}
	return sum / MAX(used, 1);
}

static void add_counts(struct window *sum, const struct layout *layout, const struct snapshot *now,
		       const struct snapshot *before)
{
	/* A thread leaves for these only under weft, so they save nothing. */
	static const char *const own_reasons[] = { "ring", "move", "promotion", NULL };

	for (unsigned i = 0; i < layout->counter_count; i++) {
		const struct counter_place *counter = &layout->counters[i];
		double more = (double)(now->counters[i] - before->counters[i]);

		if (strcmp(counter->group, "calls") != 0)
			continue;
		sum->calls += more;
		if (!strcmp(counter->key, "io") || !strcmp(counter->key, "pool"))
			sum->io_calls += more;
	}
	for (unsigned i = 0; i < MAX_REASONS; i++)
		if (!g_strv_contains(own_reasons, layout->reasons[i]))
			sum->virtual_switches += (double)(now->switches[i] - before->switches[i]);
	sum->traps += (double)(now->traps - before->traps);
}

struct snapshot *window_add(struct window *sum, struct target *target, int64_t span)
{
	struct look first = look_at(target);

	process_outlives(target->handle, monotonic_ns() + span);
	struct look last = look_at(target);

	if (snapshot_follows(last.snapshot, first.snapshot))
		add_counts(sum, &target->layout, last.snapshot, first.snapshot);
	sum->seconds += (double)(last.snapshot->time - first.snapshot->time) / SECOND;
	sum->cpu_ns += (double)(last.cpu_ns - first.cpu_ns);
	sum->starved_ns += count_starved_ns(&last, &first);
	sum->kernel_switches += count_kernel_switches(last.kernel_threads, first.kernel_threads);
	g_hash_table_destroy(first.kernel_threads);
	g_hash_table_destroy(last.kernel_threads);
	snapshot_free(first.snapshot);
	return last.snapshot;
}
