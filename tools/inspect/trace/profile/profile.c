#include "trace/profile/profile.h"

struct profile {
	GHashTable *sites;
};

static guint hash_site(const void *data)
{
	const struct site *site = data;
	guint hash = traced_frames_hash(site->frames) + site->section + site->id;

	for (unsigned i = 0; i < NAME_BYTES; i++)
		hash = hash * 31 + (uint8_t)site->name[i];
	for (size_t i = 0; i < G_N_ELEMENTS(site->labels); i++)
		hash = hash * 31 + g_str_hash(site->labels[i] ?: "");
	return hash;
}

static gboolean same_site(const void *a, const void *b)
{
	const struct site *one = a, *other = b;

	return one->section == other->section && one->pid == other->pid && one->id == other->id &&
	       !memcmp(one->name, other->name, NAME_BYTES) &&
	       !g_strcmp0(one->labels[0], other->labels[0]) &&
	       !g_strcmp0(one->labels[1], other->labels[1]) &&
	       traced_frames_equal(one->frames, other->frames);
}

static void free_site(void *data)
{
	struct site *site = data;

	g_array_unref(site->frames);
	g_free(site->labels[0]);
	g_free(site->labels[1]);
	g_free(site);
}

struct profile *profile_new(void)
{
	struct profile *profile = g_new(struct profile, 1);

	profile->sites = g_hash_table_new_full(hash_site, same_site, free_site, NULL);
	return profile;
}

void profile_free(struct profile *profile)
{
	g_hash_table_destroy(profile->sites);
	g_free(profile);
}

struct site site_for(const struct session *session, const struct event *event)
{
	bool is_apart = session->options->grouping == GROUP_THREAD;
	struct site site = { .pid = is_apart ? event->pid : 0, .id = is_apart ? event->id : 0 };

	memcpy(site.name, event->name, strnlen(event->name, NAME_BYTES));
	return site;
}

void profile_add(struct profile *profile, const struct site *site)
{
	struct site *kept = g_hash_table_lookup(profile->sites, site);

	if (kept) {
		kept->count += site->count;
		kept->ns += site->ns;
		return;
	}
	kept = g_memdup2(site, sizeof(*site));
	kept->frames = g_array_append_vals(frames_none(), site->frames->data, site->frames->len);
	kept->labels[0] = g_strdup(site->labels[0]);
	kept->labels[1] = g_strdup(site->labels[1]);
	g_hash_table_add(profile->sites, kept);
}

static int compare_sites(const void *a, const void *b)
{
	const struct site *one = *(struct site *const *)a, *other = *(struct site *const *)b;

	if (one->section != other->section)
		return one->section < other->section ? -1 : 1;
	return (one->ns < other->ns) - (one->ns > other->ns);
}

GPtrArray *profile_sites(const struct profile *profile)
{
	GPtrArray *sites = g_ptr_array_sized_new(g_hash_table_size(profile->sites));
	GHashTableIter walk;
	void *site;

	for (g_hash_table_iter_init(&walk, profile->sites);
	     g_hash_table_iter_next(&walk, &site, NULL);)
		g_ptr_array_add(sites, site);
	g_ptr_array_sort(sites, compare_sites);
	return sites;
}

void profile_name_late(struct profile **profile)
{
	g_autoptr(GPtrArray) sites = profile_sites(*profile);
	struct profile *named = profile_new();

	for (unsigned i = 0; i < sites->len; i++) {
		struct site *site = sites->pdata[i];

		frames_name_late(site->frames);
		profile_add(named, site);
	}
	profile_free(*profile);
	*profile = named;
}

json_t *site_json(const struct site *site)
{
	json_t *object = json_pack("{so so so so}", "name", name_json(site->name), "count",
				   count_json((uint64_t)(site->count + 0.5)), "total_ns",
				   count_json((uint64_t)site->ns), "frames",
				   traced_frames_json(site->frames));

	if (site->id)
		json_object_update_new(object,
				       json_pack("{si si}", "pid", site->pid, "id", site->id));
	return object;
}

json_t *profile_json(const struct profile *profile)
{
	g_autoptr(GPtrArray) sites = profile_sites(profile);
	json_t *array = json_array();

	for (unsigned i = 0; i < sites->len; i++)
		json_array_append_new(array, site_json(sites->pdata[i]));
	return array;
}

bool is_runtime_frame(const struct traced_frame *frame)
{
	return g_str_has_prefix(frame->module, "libweft.so");
}

static enum step_kind kind_of(const struct traced_frame *frame)
{
	if (is_runtime_frame(frame))
		return STEP_RUNTIME;
	if (!strcmp(frame->module, KERNEL_MODULE))
		return STEP_KERNEL;
	return !strcmp(frame->module, JIT_MODULE) ? STEP_JIT : STEP_PROGRAM;
}

static void clear_step(void *step)
{
	g_free(((struct step *)step)->text);
}

static void add_step(GArray *path, enum step_kind kind, char *text)
{
	g_array_append_vals(path, &(struct step){ text, kind }, 1);
}

GArray *site_path(const struct view *view, const struct site *site)
{
	GArray *path = g_array_new(false, false, sizeof(struct step));
	struct label name = name_text(*site->name ? site->name : (char[NAME_BYTES]){ "?" });

	g_array_set_clear_func(path, clear_step);
	if (view->sections[1])
		add_step(path, STEP_LABEL, g_strdup_printf("[%s]", view->sections[site->section]));
	add_step(path, STEP_LABEL,
		 site->id ? g_strdup_printf("%s/%u", name.text, site->id) : g_strdup(name.text));
	for (unsigned i = site->frames->len; i--;)
		add_step(path, kind_of(frame_in(site->frames, i)),
			 g_strdup(frame_in(site->frames, i)->function));
	for (size_t i = 0; i < G_N_ELEMENTS(site->labels) && site->labels[i]; i++)
		add_step(path, STEP_LABEL, g_strdup_printf("[%s]", site->labels[i]));
	return path;
}

/* The endings are those that other tools for flame graphs know. */
static void write_folded(const struct view *view, const GPtrArray *sites, FILE *file)
{
	for (unsigned i = 0; i < sites->len; i++) {
		const struct site *site = sites->pdata[i];
		g_autoptr(GArray) path = site_path(view, site);

		for (unsigned at = 0; at < path->len; at++) {
			const struct step *step = &g_array_index(path, struct step, at);

			fprintf(file, "%s%s%s", at ? ";" : "", g_strdelimit(step->text, ";", ':'),
				step->kind == STEP_KERNEL ? "_[k]" :
				step->kind == STEP_JIT	  ? "_[j]" :
							    "");
		}
		fprintf(file, " %.0f\n", site->ns / MICROSECOND);
	}
}

void profile_publish(struct session *session, struct profile *profile)
{
	g_autoptr(GPtrArray) sites = profile_sites(profile);

	for (unsigned i = 0; session->whole && i < sites->len; i++)
		profile_add(session->whole, sites->pdata[i]);
	if (!session->whole && !session->options->common.json)
		write_folded(session->options->view, sites, stdout);
	g_hash_table_remove_all(profile->sites);
}

void profile_write(const struct session *session, FILE *file)
{
	g_autoptr(GPtrArray) sites = profile_sites(session->whole);

	if (session->options->format == FORMAT_FOLDED)
		write_folded(session->options->view, sites, file);
	else if (session->options->format == FORMAT_PPROF)
		pprof_write(session, sites, file);
	else
		flame_write(session, sites, file);
}
