/* pprof.c - a profile as a compressed protocol buffer. Each section is a measure, each function has
 * one location, and threads are tags. */
#include <pprof.pb-c.h>
#include <zlib.h>

#include "trace/profile/profile.h"

struct encoder {
	GPtrArray *texts, *modules, *locations, *functions, *samples, *measures;
	GHashTable *text_numbers, *module_ids, *location_ids;
	GPtrArray *owned;
};

static void *own(struct encoder *e, void *memory)
{
	g_ptr_array_add(e->owned, memory);
	return memory;
}

#define MESSAGE(e, type, ...) own(e, g_memdup2(&(type){ __VA_ARGS__ }, sizeof(type)))
#define BASE(name) .base = PROTOBUF_C_MESSAGE_INIT(&pprof__##name##__descriptor)

static int64_t text_number(struct encoder *e, const char *text)
{
	if (!g_hash_table_contains(e->text_numbers, text)) {
		char *copy = own(e, g_strdup(text));

		g_hash_table_insert(e->text_numbers, copy, GUINT_TO_POINTER(e->texts->len));
		g_ptr_array_add(e->texts, copy);
	}
	return GPOINTER_TO_UINT(g_hash_table_lookup(e->text_numbers, text));
}

static uint64_t module_id(struct encoder *e, const char *name)
{
	int64_t text = text_number(e, name);
	uint64_t id = (uint64_t)g_hash_table_lookup(e->module_ids, (void *)text);

	if (id)
		return id;
	id = e->modules->len + 1;
	g_ptr_array_add(e->modules, MESSAGE(e, Pprof__Module, BASE(module), .id = id, .name = text,
					    .is_symbolized = true));
	g_hash_table_insert(e->module_ids, (void *)text, (void *)id);
	return id;
}

static uint64_t location_id(struct encoder *e, const char *function, const char *module)
{
	uint64_t in_module = module_id(e, module);
	int64_t name = text_number(e, function);
	void *key = (void *)(in_module << 32 | name);
	uint64_t id = (uint64_t)g_hash_table_lookup(e->location_ids, key);

	if (id)
		return id;
	id = e->locations->len + 1;
	Pprof__Line *line = MESSAGE(e, Pprof__Line, BASE(line), .function = id);

	g_ptr_array_add(e->functions,
			MESSAGE(e, Pprof__Function, BASE(function), .id = id, .name = name));
	g_ptr_array_add(e->locations,
			MESSAGE(e, Pprof__Location, BASE(location), .id = id, .module = in_module,
				.n_lines = 1, .lines = own(e, g_memdup2(&line, sizeof(line)))));
	g_hash_table_insert(e->location_ids, key, (void *)id);
	return id;
}

static void add_tag(struct encoder *e, Pprof__Sample *sample, const char *key, const char *text)
{
	sample->tags[sample->n_tags++] = MESSAGE(
		e, Pprof__Tag, BASE(tag), .key = text_number(e, key), .text = text_number(e, text));
}

static void add_sample(struct encoder *e, const struct site *site)
{
	const size_t most_labels = G_N_ELEMENTS(site->labels);
	Pprof__Sample *sample =
		MESSAGE(e, Pprof__Sample, BASE(sample), .n_values = e->measures->len,
			.values = own(e, g_new0(int64_t, e->measures->len)),
			.locations = own(e, g_new(uint64_t, site->frames->len + most_labels + 1)),
			.tags = own(e, g_new(Pprof__Tag *, 2)));

	sample->values[0] = (int64_t)(site->count + 0.5);
	sample->values[1 + site->section] = (int64_t)site->ns;
	for (size_t i = most_labels; i--;)
		if (site->labels[i])
			sample->locations[sample->n_locations++] = location_id(
				e, own(e, g_strdup_printf("[%s]", site->labels[i])), "");
	for (unsigned i = 0; i < site->frames->len; i++)
		sample->locations[sample->n_locations++] = location_id(
			e, frame_in(site->frames, i)->function, frame_in(site->frames, i)->module);
	if (!sample->n_locations)
		sample->locations[sample->n_locations++] = location_id(e, UNKNOWN_MODULE, "");
	add_tag(e, sample, "thread", *site->name ? name_text(site->name).text : "?");
	if (site->id)
		add_tag(e, sample, "thread_id", own(e, g_strdup_printf("%u", site->id)));
	g_ptr_array_add(e->samples, sample);
}

static Pprof__Measure *measure(struct encoder *e, const char *name, const char *unit)
{
	return MESSAGE(e, Pprof__Measure, BASE(measure), .name = text_number(e, name),
		       .unit = text_number(e, unit));
}

static void write_compressed(const Pprof__Profile *profile, FILE *file)
{
	uint8_t *bytes = g_malloc(pprof__profile__get_packed_size(profile));
	size_t size = pprof__profile__pack(profile, bytes);
	gzFile out = gzdopen(dup(fileno(file)), "w");
	bool is_written = out && gzfwrite(bytes, 1, size, out) == size && gzclose(out) == Z_OK;

	g_free(bytes);
	if (!is_written)
		die("cannot write the profile: %s", g_strerror(errno));
}

void pprof_write(const struct session *session, const GPtrArray *sites, FILE *file)
{
	const char *const *sections = session->options->view->sections;
	uint64_t frequency = session->options->frequency;
	g_autoptr(GPtrArray) owned = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GPtrArray) texts = g_ptr_array_new(), modules = g_ptr_array_new(),
			     locations = g_ptr_array_new(), functions = g_ptr_array_new(),
			     samples = g_ptr_array_new(), measures = g_ptr_array_new();
	g_autoptr(GHashTable) text_numbers = g_hash_table_new(g_str_hash, g_str_equal),
			      module_ids = g_hash_table_new(NULL, NULL),
			      location_ids = g_hash_table_new(NULL, NULL);
	struct encoder e = { texts,    modules,	     locations,	 functions,    samples,
			     measures, text_numbers, module_ids, location_ids, owned };

	text_number(&e, "");
	g_ptr_array_add(measures, measure(&e, "samples", "count"));
	for (const char *const *section = sections; *section; section++)
		g_ptr_array_add(measures, measure(&e, *section, "nanoseconds"));
	for (unsigned i = 0; i < sites->len; i++)
		add_sample(&e, sites->pdata[i]);
	Pprof__Profile profile = {
		BASE(profile),
		.began_ns = g_get_real_time() * MICROSECOND - (monotonic_ns() - session->began),
		.duration_ns = session->stopped_at - session->began,
		.period_measure = measures->pdata[frequency ? 1 : 0],
		.period = frequency ? SECOND / (int64_t)frequency : 1,
		.usual_measure = text_number(&e, sections[0]),
#define LIST(name) .n_##name = (name)->len, .name = (void *)(name)->pdata
		LIST(measures),
		LIST(samples),
		LIST(modules),
		LIST(locations),
		LIST(functions),
		LIST(texts),
#undef LIST
	};

	write_compressed(&profile, file);
}
