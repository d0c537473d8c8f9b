#include "trace/calls/table.h"

enum { FILES_SHOWN = 3, MOST_FILES = 100000 };

#define OTHER_FILES "(others)"

const char *const route_names[ROUTES] = { "direct", "emulated", "poller", "ring",      "pool",
					  "leased", "promoted", "kernel", "unfinished" };

struct cost {
	uint64_t total_ns, count, errors, max_ns;
};

/* Both begin with their cost, by which they are sorted. */
struct file_row {
	struct cost cost;
	char name[];
};

struct row {
	struct cost cost;
	uint32_t pid, id, call; /* the first two are 0 unless threads are kept apart */
	char name[NAME_BYTES];
	uint64_t routes[ROUTES];
	GHashTable *files;
};

static GHashTable *rows;
static unsigned file_count;

static guint hash_row(const void *data)
{
	const struct row *row = data;

	return (row->pid * 31 + row->id) * 521 + row->call;
}

static gboolean same_row(const void *a, const void *b)
{
	const struct row *one = a, *other = b;

	return one->pid == other->pid && one->id == other->id && one->call == other->call;
}

static void free_row(void *data)
{
	struct row *row = data;

	g_clear_pointer(&row->files, g_hash_table_destroy);
	g_free(row);
}

static void charge(struct cost *cost, uint64_t span_ns, bool failed)
{
	cost->count++;
	cost->errors += failed;
	cost->total_ns += span_ns;
	cost->max_ns = MAX(cost->max_ns, span_ns);
}

static struct cost *cost_of_file(struct row *row, const char *name)
{
	row->files = row->files ?: g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
	if (file_count >= MOST_FILES && !g_hash_table_contains(row->files, name))
		name = OTHER_FILES;
	struct file_row *file = g_hash_table_lookup(row->files, name);

	if (!file) {
		file = g_malloc0(sizeof(*file) + strlen(name) + 1);
		g_stpcpy(file->name, name);
		g_hash_table_insert(row->files, file->name, file);
		file_count++;
	}
	return &file->cost;
}

void table_add(const struct session *session, const struct call *call,
	       const struct call_ending *end, enum route route, bool failed)
{
	struct site thread = site_for(session, &call->begun);
	struct row wanted = { .pid = thread.pid, .id = thread.id, .call = call->begun.call };

	rows = rows ?: g_hash_table_new_full(hash_row, same_row, free_row, NULL);
	struct row *row = g_hash_table_lookup(rows, &wanted);

	if (!row)
		g_hash_table_add(rows, row = g_memdup2(&wanted, sizeof(wanted)));
	memcpy(row->name, thread.name, NAME_BYTES);
	charge(&row->cost, end->span_ns, failed);
	row->routes[route]++;
	if (call->file)
		charge(cost_of_file(row, call->file), end->span_ns, failed);
}

void table_clear(void)
{
	g_clear_pointer(&rows, g_hash_table_destroy);
	file_count = 0;
}

static int compare_costs(const void *a, const void *b)
{
	const struct cost *one = a, *other = b;

	return (one->total_ns < other->total_ns) - (one->total_ns > other->total_ns);
}

static GList *costliest_first(GHashTable *table)
{
	return table ? g_list_sort(g_hash_table_get_values(table), compare_costs) : NULL;
}

static void print_cost(const struct cost *cost)
{
	printf("%8s %9lu %7lu %8s %8s  ", duration_text((double)cost->total_ns).text, cost->count,
	       cost->errors, duration_text((double)cost->total_ns / (double)cost->count).text,
	       duration_text((double)cost->max_ns).text);
}

static void print_row(const struct row *row)
{
	g_autoptr(GList) files = costliest_first(row->files);
	const GList *each = files;

	print_cost(&row->cost);
	printf("%-18s", syscall_text(row->call).text);
	for (enum route route = 0; route < ROUTES; route++)
		if (row->routes[route])
			printf(" %s=%lu", route_names[route], row->routes[route]);
	if (row->id)
		printf("  thread %u \"%s\"", row->id, name_text(row->name).text);
	putchar('\n');
	for (unsigned i = 0; each && i < FILES_SHOWN; i++, each = each->next) {
		const struct file_row *file = each->data;
		g_autofree char *name = printable(file->name);

		print_cost(&file->cost);
		printf("  %s\n", name);
	}
	if (each)
		printf("%48sand %u more\n", "", g_list_length((GList *)each));
}

void table_print(void)
{
	g_autoptr(GList) sorted = costliest_first(rows);

	printf("%8s %9s %7s %8s %8s  %-18s %s\n", "TIME", "CALLS", "ERRORS", "MEAN", "MAX",
	       "SYSCALL, FILES", "ROUTES");
	for (const GList *row = sorted; row; row = row->next)
		print_row(row->data);
	putchar('\n');
	table_clear();
}

json_t *file_json(const char *file)
{
	return file ? text_json(file) : json_null();
}

static json_t *cost_json(const char *key, json_t *name, const struct cost *cost)
{
	return json_pack("{so so so so so}", key, name, "count", count_json(cost->count), "errors",
			 count_json(cost->errors), "total_ns", count_json(cost->total_ns), "max_ns",
			 count_json(cost->max_ns));
}

static json_t *row_json(const struct row *row)
{
	g_autoptr(GList) sorted = costliest_first(row->files);
	json_t *object =
		cost_json("syscall", json_string(syscall_text(row->call).text), &row->cost);
	json_t *routes = json_object(), *files = json_array();

	if (row->id)
		json_object_update_new(object, json_pack("{si si so}", "pid", row->pid, "id",
							 row->id, "name", name_json(row->name)));
	for (enum route route = 0; route < ROUTES; route++)
		if (row->routes[route])
			put(routes, route_names[route], count_json(row->routes[route]));
	for (const GList *each = sorted; each; each = each->next) {
		const struct file_row *file = each->data;

		json_array_append_new(files, cost_json("file", file_json(file->name), &file->cost));
	}
	put(object, "routes", routes);
	put(object, "files", files);
	return object;
}

json_t *table_json(void)
{
	g_autoptr(GList) sorted = costliest_first(rows);
	json_t *array = json_array();

	for (const GList *row = sorted; row; row = row->next)
		json_array_append_new(array, row_json(row->data));
	table_clear();
	return array;
}
