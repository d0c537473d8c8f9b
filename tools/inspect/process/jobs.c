#include "process/jobs.h"

enum {
	WORD = sizeof(uint64_t),
	MOST_RECORDS = 1 << 24,
	KEY_BYTES = offsetof(struct job_group, count)
};

struct census {
	const struct layout *layout;
	struct reader memory;
	GHashTable *groups;
	unsigned budget; /* of records, since a list may be a loop */
	char record[MAX_RECORD_BYTES];
};

static guint hash_group(const void *group)
{
	guint hash = 0;

	for (size_t i = 0; i < KEY_BYTES; i++)
		hash = hash * 33 + ((const uint8_t *)group)[i];
	return hash;
}

static gboolean are_alike(const void *a, const void *b)
{
	return !memcmp(a, b, KEY_BYTES);
}

static void count_in_group(struct census *census, const struct job_group *job)
{
	struct job_group *group = g_hash_table_lookup(census->groups, job);

	if (!group)
		g_hash_table_add(census->groups, group = g_memdup2(job, sizeof(*job)));
	group->count++;
}

static bool read_record(struct census *census, uint64_t address, size_t size)
{
	return census->budget && census->budget-- &&
	       reader_read(census->memory, address, census->record, size);
}

static uint64_t field(const struct census *census, uint64_t offset, size_t size)
{
	uint64_t value = 0;

	memcpy(&value, census->record + offset, size);
	return value;
}

static void count_tasks(struct census *census, uint64_t job, uint64_t most, const char *reason)
{
	const struct layout *layout = census->layout;

	for (; job && most-- && read_record(census, job - layout->task.job, layout->task.size);
	     job = field(census, layout->task.next, WORD)) {
		struct job_group task = { .kind = "task",
					  .state = "unstarted",
					  .reason = reason,
					  .function = field(census, layout->task.function, WORD) };
		uint64_t kind = field(census, layout->task.kind, 1);

		if (kind > layout->task.coroutine_kind) /* it has been freed */
			return;
		memcpy(task.name, census->record + layout->task.name, NAME_BYTES);
		if (kind != layout->task.coroutine_kind)
			count_in_group(census, &task);
	}
}

static void count_queues(struct census *census)
{
	const struct layout *layout = census->layout;
	struct chain {
		uint64_t first, last, length;
	} *chains = g_new(struct chain, layout->job_queue.chain_count);

	for (uint64_t i = 0; i < layout->job_queue.count; i++) {
		uint64_t queue = layout->job_queue.at + i * layout->job_queue.size;

		if (!reader_read(census->memory, queue + layout->job_queue.chains, chains,
				 layout->job_queue.chain_count * sizeof(*chains)))
			break;
		for (uint64_t k = 0; k < layout->job_queue.chain_count; k++)
			count_tasks(census, chains[k].first, chains[k].length, NULL);
	}
	g_free(chains);
}

static void count_groups(struct census *census)
{
	const struct layout *layout = census->layout;

	for (uint64_t link = layout->group.at;
	     read_record(census, link, WORD) && (link = field(census, 0, WORD));) {
		uint64_t first_at = link - layout->group.link + layout->group.first_job;

		count_tasks(census, reader_peek(census->memory, first_at, WORD), UINT64_MAX,
			    "limit");
	}
}

static void count_coroutine(struct census *census, uint64_t address)
{
	const struct layout *layout = census->layout;
	uint64_t activity = field(census, layout->coroutine.activity, 1);
	struct job_group coroutine = { .kind = "coroutine",
				       .state = activity == layout->coroutine.running ? "running" :
											"ready",
				       .function = field(census, layout->coroutine.function, WORD),
				       .line = field(census, layout->coroutine.line, sizeof(int)),
				       .name = "weft-coroutine" };

	if (activity >= layout->coroutine.parked) {
		coroutine.state = "parked";
		coroutine.reason = layout_reason(layout, layout->coroutine.first_reason + activity -
								 layout->coroutine.parked);
	}
	if (field(census, layout->coroutine.is_named, 1))
		reader_read(census->memory, address + layout->coroutine.size, coroutine.name,
			    NAME_BYTES);
	count_in_group(census, &coroutine);
}

static void count_coroutines(struct census *census, uint64_t list)
{
	const struct layout *layout = census->layout;

	for (uint64_t link = reader_peek(census->memory, list, WORD);
	     link && read_record(census, link - layout->coroutine.link, layout->coroutine.size) &&
	     field(census, layout->task.kind, 1) == layout->task.coroutine_kind;
	     link = field(census, layout->coroutine.link, WORD))
		count_coroutine(census, link - layout->coroutine.link);
}

static int compare_groups(const void *a, const void *b)
{
	const struct job_group *one = *(struct job_group *const *)a,
			       *other = *(struct job_group *const *)b;

	if (one->count != other->count)
		return one->count < other->count ? 1 : -1;
	return strncmp(one->name, other->name, NAME_BYTES);
}

GPtrArray *jobs_read(const struct target *target)
{
	const struct layout *layout = &target->layout;
	g_autofree struct census *census = g_new0(struct census, 1);
	g_autoptr(GHashTable) found = g_hash_table_new(hash_group, are_alike);
	GPtrArray *groups = g_ptr_array_new_with_free_func(g_free);
	GHashTableIter each;

	census->layout = layout;
	census->memory = process_reader(target->pid);
	census->groups = found;
	census->budget = MOST_RECORDS;
	for (uint64_t i = 0; i < layout->coroutine.lists; i++)
		count_coroutines(census, layout->coroutine.at + i * layout->coroutine.list_stride);
	count_queues(census);
	count_groups(census);
	g_hash_table_iter_init(&each, found);
	for (void *group; g_hash_table_iter_next(&each, &group, NULL);)
		g_ptr_array_add(groups, group);
	g_ptr_array_sort(groups, compare_groups);
	return groups;
}

void jobs_print(struct unwinder *unwinder, const GPtrArray *groups)
{
	for (unsigned i = 0; i < groups->len; i++) {
		const struct job_group *g = groups->pdata[i];

		printf("\n%lu %s%s \"%s\" %s%s%s\n    %s", g->count, g->kind,
		       g->count == 1 ? "" : "s", name_text(g->name).text, g->state,
		       g->reason ? ": " : "", g->reason ?: "",
		       unwinder_function(unwinder, g->function)->function);
		if (g->line)
			printf(", at line %lu", g->line);
		putchar('\n');
	}
}

json_t *jobs_json(struct unwinder *unwinder, const GPtrArray *groups)
{
	json_t *all = json_array();

	for (unsigned i = 0; i < groups->len; i++) {
		const struct job_group *g = groups->pdata[i];

		json_array_append_new(
			all,
			json_pack("{ss so ss ss? so so so}", "kind", g->kind, "name",
				  name_json(g->name), "state", g->state, "reason", g->reason,
				  "function",
				  text_json(unwinder_function(unwinder, g->function)->function),
				  "line", g->line ? count_json(g->line) : json_null(), "count",
				  count_json(g->count)));
	}
	return all;
}
