#include "top/survey.h"

struct progress {
	struct survey *survey;
	const struct survey *before;
	double span_ns;
	unsigned cursor; /* in the earlier survey's threads */
};

static void add_carriers(pid_t pid, const struct progress *progress)
{
	const struct snapshot *snapshot = progress->survey->snapshot;
	const GArray *earlier = progress->before ? progress->before->carriers : NULL;

	for (unsigned i = 0; i < snapshot->shared_carriers; i++) {
		const struct carrier_view *c =
			&g_array_index(snapshot->carriers, struct carrier_view, i);
		struct kernel_thread times = { 0 };

		kernel_thread_read(pid, c->tid, &times);
		struct carrier_row row = { .tid = c->tid,
					   .node = kernel_thread_node(pid, c->tid),
					   .index = c->index,
					   .queued = c->queued,
					   .cpu_ns = times.cpu_ns };

		for (unsigned k = 0; earlier && k < earlier->len; k++) {
			const struct carrier_row *old =
				&g_array_index(earlier, struct carrier_row, k);

			if (old->tid == row.tid && old->cpu_ns < row.cpu_ns)
				row.load = (double)(row.cpu_ns - old->cpu_ns) / progress->span_ns;
		}
		g_array_append_val(progress->survey->carriers, row);
	}
}

/* Both surveys list threads in the order of their records, so one pass pairs them. */
static uint64_t earlier_cpu_ns(struct progress *progress, const struct thread_view *t)
{
	const GArray *rows = progress->before->threads;

	for (; progress->cursor < rows->len; progress->cursor++) {
		const struct thread_row *old =
			&g_array_index(rows, struct thread_row, progress->cursor);

		if (old->place >= t->place)
			return old->id == t->id ? old->cpu_ns : 0;
	}
	return 0;
}

static void add_thread(const struct thread_view *t, void *data)
{
	struct progress *progress = data;
	struct survey *survey = progress->survey;
	uint64_t earlier = progress->before ? earlier_cpu_ns(progress, t) : t->cpu_ns;
	struct thread_row row = {
		.id = t->id,
		.place = t->place,
		.activity = t->activity,
		.leased = t->leased,
		.reason = t->reason,
		.call = t->call,
		.cpu_share =
			(float)((double)(t->cpu_ns - MIN(earlier, t->cpu_ns)) / progress->span_ns),
		.first_argument = t->registers[RDI],
		.cpu_ns = t->cpu_ns,
		.for_ns = t->for_ns,
	};

	memcpy(row.name, t->name, NAME_BYTES);
	if (t->carrier && t->carrier->holds_carrier) {
		size_t at = t->carrier - (struct carrier_view *)survey->snapshot->carriers->data;
		struct carrier_row *carrier =
			&g_array_index(survey->carriers, struct carrier_row, at);

		carrier->running = t->id;
		/* Until a run ends, its ticks include the time that the carrier had no CPU. */
		if ((double)t->for_ns >= progress->span_ns)
			row.cpu_share = (float)carrier->load;
	}
	g_array_append_val(survey->threads, row);
	if (t->leased && t->activity == IN_SYSCALL)
		survey->leased_in_calls++;
	else
		survey->by_activity[t->activity]++;
}

struct survey *survey_take(struct target *target, const struct survey *before)
{
	struct snapshot *snapshot = snapshot_take(target);

	if (!snapshot)
		return NULL;
	struct survey *survey = g_new0(struct survey, 1);
	const struct snapshot *earlier = before ? before->snapshot : snapshot;
	struct progress progress = { .survey = survey,
				     .before = before,
				     .span_ns = (double)MAX(snapshot->time - earlier->time, 1) };

	survey->snapshot = snapshot;
	survey->threads = g_array_new(false, false, sizeof(struct thread_row));
	survey->carriers = g_array_new(false, false, sizeof(struct carrier_row));
	survey->latency = snapshot->latency;
	if (before)
		distribution_subtract(&survey->latency, &earlier->latency);
	for (unsigned i = 0; i < target->layout.counter_count; i++)
		survey->rates[i] = (double)(snapshot->counters[i] - earlier->counters[i]) * SECOND /
				   progress.span_ns;
	survey->jobs = jobs_read(target);
	add_carriers(target->pid, &progress);
	if (target_visit_threads(target, snapshot, add_thread, &progress))
		return survey;
	survey_free(survey);
	return NULL;
}

void survey_free(struct survey *survey)
{
	snapshot_free(survey->snapshot);
	g_array_unref(survey->threads);
	g_array_unref(survey->carriers);
	g_ptr_array_unref(survey->jobs);
	g_free(survey);
}
