#include "process/service.h"

#include <sys/resource.h>

enum { PARENT_FIELD = 4 };

/* A process that may belong. */
struct candidate {
	pid_t pid;
	const char *cgroup;
};

static struct service *service_new(void)
{
	struct service *service = g_new0(struct service, 1);
	struct rlimit files;

	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max; /* each member takes one */
	setrlimit(RLIMIT_NOFILE, &files);
	service->handle = -1;
	service->members = g_ptr_array_new();
	return service;
}

struct service *service_of_process(pid_t root, bool root_only)
{
	struct service *service = service_new();

	service->root = root;
	service->root_only = root_only;
	service->handle = process_open(root);
	return service;
}

static bool is_cgroup(const char *folder)
{
	g_autofree char *list = g_build_filename(folder, "cgroup.procs", NULL);

	return g_file_test(list, G_FILE_TEST_IS_REGULAR);
}

static char *find_cgroup(const char *name)
{
	/* The last two are where systemd keeps its tree beside cgroup v1. */
	static const char *const roots[] = { "/sys/fs/cgroup", "/sys/fs/cgroup/unified",
					     "/sys/fs/cgroup/systemd" };
	g_autofree char *unit = g_strconcat(name, ".service", NULL);
	const char *const places[][2] = { { "", name },
					  { "system.slice", name },
					  { "system.slice", unit } };

	if (is_cgroup(name))
		return g_strdup(name);
	for (size_t i = 0; i < G_N_ELEMENTS(roots); i++) {
		for (size_t k = 0; k < G_N_ELEMENTS(places); k++) {
			char *folder = g_build_filename(roots[i], places[k][0], places[k][1], NULL);

			if (is_cgroup(folder))
				return folder;
			g_free(folder);
		}
	}
	return NULL;
}

struct service *service_of_cgroup(const char *name)
{
	struct service *service = service_new();
	g_autofree char *tidy = g_strstrip(g_strdup(name));
	g_autofree char *folder = *tidy ? find_cgroup(tidy) : NULL;

	service->folder = folder ? realpath(folder, NULL) : NULL;
	if (!service->folder)
		die("there is no cgroup '%s', as a folder, under /sys/fs/cgroup or in system.slice",
		    printable(name));
	return service;
}

static const char *path_in_hierarchy(const char *folder)
{
	g_autofree char *above = g_strdup(folder);
	size_t root_length = strlen(folder);

	for (char *slash; (slash = strrchr(above, '/')); root_length = strlen(above)) {
		*slash = '\0';
		if (!is_cgroup(above))
			break;
	}
	return g_intern_string(folder[root_length] ? folder + root_length : "/");
}

const char *service_cgroup(const struct service *service)
{
	return service->folder ? path_in_hierarchy(service->folder) : NULL;
}

static void list_cgroup(const char *folder, GArray *found)
{
	g_autofree char *path = g_build_filename(folder, "cgroup.procs", NULL);
	g_autofree char *list = NULL;
	g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);

	g_file_get_contents(path, &list, NULL, NULL);
	const char *cgroup = list && *list ? path_in_hierarchy(folder) : NULL;

	for (char *rest = list, *line; (line = strsep(&rest, "\n"));) {
		struct candidate next = { (pid_t)g_ascii_strtoll(line, NULL, 10), cgroup };

		if (next.pid) /* those of other pid namespaces are 0 */
			g_array_append_val(found, next);
	}
	for (const char *name; entries && (name = g_dir_read_name(entries));) {
		g_autofree char *below = g_build_filename(folder, name, NULL);

		if (g_file_test(below, G_FILE_TEST_IS_DIR))
			list_cgroup(below, found);
	}
}

/* Adds the descendants of those that are listed. */
static void list_descendants(GArray *found)
{
	g_autoptr(GArray) all = list_ids("/proc");
	g_autoptr(GHashTable) children = g_hash_table_new(NULL, NULL);

	for (unsigned i = 0; i < all->len; i++) {
		pid_t pid = g_array_index(all, pid_t, i);
		void *parent = (void *)kernel_thread_field(pid, pid, PARENT_FIELD);

		g_hash_table_insert(children, parent,
				    g_slist_prepend(g_hash_table_lookup(children, parent),
						    GINT_TO_POINTER(pid)));
	}
	for (unsigned i = 0; i < found->len; i++) {
		void *parent = GINT_TO_POINTER(g_array_index(found, struct candidate, i).pid);
		g_autoptr(GSList) own = g_slist_reverse(g_hash_table_lookup(children, parent));

		g_hash_table_remove(children, parent);
		for (const GSList *child = own; child; child = child->next)
			g_array_append_vals(
				found, &(struct candidate){ .pid = GPOINTER_TO_INT(child->data) },
				1);
	}
	for (g_autoptr(GList) rest = g_hash_table_get_values(children); rest;
	     rest = g_list_delete_link(rest, rest))
		g_slist_free(rest->data);
}

static GArray *list_candidates(const struct service *service)
{
	GArray *found = g_array_new(false, false, sizeof(struct candidate));

	if (service->folder) {
		if (!is_cgroup(service->folder))
			die("the cgroup %s has been removed", printable(service->folder));
		list_cgroup(service->folder, found);
		return found;
	}
	g_array_append_vals(found, &(struct candidate){ .pid = service->root }, 1);
	if (!service->root_only)
		list_descendants(found);
	return found;
}

static void member_free(void *data)
{
	struct member *member = data;

	g_clear_pointer(&member->now, snapshot_free);
	g_clear_pointer(&member->before, snapshot_free);
	target_close(member->target);
	g_free(member);
}

/* NULL if it has no runtime that can be read. */
static struct member *member_new(struct service *service, pid_t pid)
{
	g_autoptr(GError) failure = NULL;
	struct target *target = target_try_open(pid, &failure);

	if (target)
		return g_memdup2(&(struct member){ .target = target }, sizeof(struct member));
	service->without_weft += failure->code == TARGET_WITHOUT_WEFT;
	if (failure->code != TARGET_UNREADABLE)
		return NULL;
	if (pid == service->root)
		die("%s", failure->message);
	if (!service->has_warned)
		error(0, 0, "leaving out the processes that cannot be read, such as this: %s",
		      failure->message);
	service->has_warned = true;
	service->unreadable++;
	return NULL;
}

/* False if it has ended, or has started another program. */
static bool member_refresh(struct member *member)
{
	g_clear_pointer(&member->before, snapshot_free);
	member->before = member->now;
	member->now = snapshot_take(member->target);
	process_name(member->target->pid, member->name);
	/* A process that has been dormant in between counts from zero again. */
	if (member->now && member->before && !snapshot_follows(member->now, member->before))
		g_clear_pointer(&member->before, snapshot_free);
	return member->now;
}

void service_refresh(struct service *service)
{
	g_autoptr(GArray) candidates = list_candidates(service);
	g_autoptr(GHashTable) known = g_hash_table_new_full(NULL, NULL, NULL, member_free);
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	g_autoptr(GPtrArray) listed = g_ptr_array_new();

	while (service->members->len) {
		struct member *m =
			g_ptr_array_steal_index(service->members, service->members->len - 1);

		g_hash_table_insert(known, GINT_TO_POINTER(m->target->pid), m);
	}
	service->without_weft = service->unreadable = 0;
	/* All are opened before any is read, since a first snapshot waits for a moment after that.
	 */
	for (unsigned i = 0; i < candidates->len; i++) {
		struct candidate next = g_array_index(candidates, struct candidate, i);
		void *key = GINT_TO_POINTER(next.pid);
		struct member *member = g_hash_table_lookup(known, key);

		if (next.pid == getpid() || !g_hash_table_add(seen, key))
			continue;
		if (member && target_is_there(member->target))
			g_hash_table_steal(known, key);
		else if (!(member = member_new(service, next.pid)))
			continue;
		member->cgroup = next.cgroup;
		g_ptr_array_add(listed, member);
	}
	for (unsigned i = 0; i < listed->len; i++) {
		if (member_refresh(listed->pdata[i]))
			g_ptr_array_add(service->members, listed->pdata[i]);
		else
			member_free(listed->pdata[i]);
	}
	if (service->root && !process_outlives(service->handle, 0))
		die("process %d has exited", service->root);
}

void service_wait(const struct service *service, int64_t deadline)
{
	process_outlives(service->handle, deadline); /* poll skips a cgroup's handle, which is -1 */
}
