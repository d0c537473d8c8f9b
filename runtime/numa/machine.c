#include "numa/machine.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/mempolicy.h>
#include <sys/resource.h>

#include "base/options.h"
#include "base/sys.h"

enum { PATH_BYTES = 1024, FILE_BYTES = 4096, LOCAL_DISTANCE = 10, REMOTE_DISTANCE = 20 };

static bool read_file(const char *folder, const char *name, char text[FILE_BYTES])
{
	text_format(text, FILE_BYTES, "%s/%s", folder, name);
	long fd = sys_open(text, O_RDONLY | O_CLOEXEC);
	long length = fd < 0 ? 0 : sys(SYS_read, fd, text, FILE_BYTES - 1);

	if (fd >= 0)
		sys(SYS_close, fd);
	text[MAX(length, 0)] = '\0';
	return length > 0;
}

static bool read_mask(const char *folder, const char *name, struct cpu_mask *mask)
{
	char text[FILE_BYTES];

	memset(mask, 0, sizeof(*mask));
	return read_file(folder, name, text) && mask_parse(text, mask);
}

static void read_node(struct machine *machine, unsigned index, const char *root)
{
	struct machine_node *node = &machine->nodes[index];
	char folder[PATH_BYTES], text[FILE_BYTES];
	struct cpu_mask cpus;

	text_format(folder, sizeof(folder), "%s/sys/devices/system/node/node%u", root, node->id);
	read_mask(folder, "cpulist", &cpus);
	MASK_FOR_EACH(cpu, &cpus)
		machine->node_of[cpu] = index;
	read_file(folder, "distance", text);
	const char *rest = text;

	for (unsigned i = 0; i < machine->node_count; i++) {
		uint64_t distance;

		if (!mask_parse_number(&rest, &distance))
			distance = i == index ? LOCAL_DISTANCE : REMOTE_DISTANCE;
		node->distance[i] = MIN(distance, UINT8_MAX);
	}
}

static void read_nodes(struct machine *machine, const char *root)
{
	struct cpu_mask online, with_memory;

	if (!read_mask(root, "sys/devices/system/node/online", &online))
		mask_add(&online, 0);
	if (mask_count(&online) == 1 ||
	    !read_mask(root, "sys/devices/system/node/has_memory", &with_memory))
		with_memory = online;
	/* The CPUs of nodes past the limit count as the first node's. */
	MASK_FOR_EACH(id, &online)
		if (machine->node_count < MAX_NODES)
			machine->nodes[machine->node_count++] = (struct machine_node){
				.id = id,
				.has_memory = mask_has(&with_memory, id),
			};
	machine->nodes[0].distance[0] = LOCAL_DISTANCE; /* all there is to know of an only node */
	for (unsigned i = 0; machine->node_count > 1 && i < machine->node_count; i++)
		read_node(machine, i, root);
}

static void read_caches(struct machine *machine, const char *root)
{
	char folder[PATH_BYTES];
	struct cpu_mask sharers;

	MASK_FOR_EACH(cpu, &machine->allowed) {
		if (machine->cache_of[cpu])
			continue;
		text_format(folder, sizeof(folder), "%s/sys/devices/system/cpu/cpu%u/cache", root,
			    cpu);
		if (!read_mask(folder, "index3/shared_cpu_list", &sharers) &&
		    !read_mask(folder, "index2/shared_cpu_list", &sharers))
			return;
		MASK_FOR_EACH(sharer, &sharers)
			machine->cache_of[sharer] = cpu + 1;
	}
}

enum { CGROUP_V1, CGROUP_V2, CGROUP_VERSIONS };

/* A search for the tightest limit of one controller. */
struct cgroup_search {
	const char *root, *controller;
	uint64_t (*read_limit)(const char *folder); /* 0 if there is none */
	char groups[CGROUP_VERSIONS][PATH_BYTES];
	uint64_t limit;
};

static const char *past(const char *text, char separator)
{
	while (*text && *text++ != separator)
		continue;
	return text;
}

/* Is the controller in this list, which ends with a colon or with the text? */
static bool lists(const char *list, const char *controller)
{
	for (bool starts = true; *list && *list != ':'; starts = *list++ == ',') {
		const char *rest = starts ? text_after(list, controller) : NULL;

		if (rest && (!*rest || *rest == ',' || *rest == ':'))
			return true;
	}
	return false;
}

static void note_group(const char *line, void *data)
{
	struct cgroup_search *search = data;
	const char *controllers = past(line, ':');

	if (*controllers == ':' || lists(controllers, search->controller))
		text_format(search->groups[*controllers == ':' ? CGROUP_V2 : CGROUP_V1], PATH_BYTES,
			    "%s", past(controllers, ':'));
}

static bool read_number(const char *folder, const char *name, uint64_t *first, uint64_t *second)
{
	char text[FILE_BYTES];
	const char *rest = text;

	return read_file(folder, name, text) && text_number(&rest, 10, first) &&
	       (!second || (*rest++ == ' ' && text_number(&rest, 10, second)));
}

static uint64_t read_cpu_quota(const char *folder)
{
	uint64_t quota, period;

	/* "max" and "-1" say that there is none. */
	if (!read_number(folder, "cpu.max", &quota, &period) &&
	    !(read_number(folder, "cpu.cfs_quota_us", &quota, NULL) &&
	      read_number(folder, "cpu.cfs_period_us", &period, NULL)))
		return 0;
	return period ? MIN((quota + period - 1) / period, MAX_CPUS) : 0;
}

static uint64_t read_pids_max(const char *folder)
{
	uint64_t most;

	return read_number(folder, "pids.max", &most, NULL) ? MAX(most, 1) : 0;
}

static void note_limit(struct cgroup_search *search, const char *folder)
{
	uint64_t limit = search->read_limit(folder);

	if (limit && (!search->limit || limit < search->limit))
		search->limit = limit;
}

/* Appends a path from mountinfo, which writes a blank as \040. Returns the new length. */
static size_t append_field(char path[PATH_BYTES], size_t length, const char *field)
{
	for (; *field && *field != ' ' && length < PATH_BYTES - 1; field++) {
		path[length++] = *field;
		if (*field == '\\' && field[1] && field[2] && field[3]) {
			path[length - 1] =
				(char)((field[1] & 7) << 6 | (field[2] & 7) << 3 | (field[3] & 7));
			field += 3;
		}
	}
	path[length] = '\0';
	return length;
}

/* A line is "ID PARENT DEVICE ROOT POINT OPTIONS... - TYPE SOURCE OPTIONS". */
static void note_mount(const char *line, void *data)
{
	struct cgroup_search *search = data;
	const char *subtree = past(past(past(line, ' '), ' '), ' '), *type = subtree, *group = "";
	char path[PATH_BYTES];

	while (*type && !text_after(type, "- "))
		type = past(type, ' ');
	if (text_after(type, "- cgroup2 "))
		group = search->groups[CGROUP_V2];
	else if (text_after(type, "- cgroup ") &&
		 lists(past(past(past(type, ' '), ' '), ' '), search->controller))
		group = search->groups[CGROUP_V1];
	if (append_field(path, 0, subtree) == 1)
		path[0] = '\0';
	const char *below = *group ? text_after(group, path) : NULL;

	if (!below || (*below && *below != '/'))
		return;
	size_t top = append_field(path, text_format(path, sizeof(path), "%s", search->root),
				  past(subtree, ' '));

	/* The tightest limit on the way up holds. */
	if (*below && !below[1]) /* the top itself */
		below = "";
	for (size_t end = top + text_format(path + top, sizeof(path) - top, "%s", below);
	     end && end >= top; end--) {
		if (!path[end] || path[end] == '/') {
			path[end] = '\0';
			note_limit(search, path);
		}
	}
}

/* The limit, 0 if there is none, or a negative errno. */
static long search_cgroups(const char *root, const char *controller,
			   uint64_t (*read_limit)(const char *folder))
{
	struct cgroup_search search = { root, controller, read_limit, { "" }, 0 };
	char path[PATH_BYTES];

	text_format(path, sizeof(path), "%s/proc/thread-self/cgroup", root);
	long result = text_read_lines(path, note_group, &search);

	text_format(path, sizeof(path), "%s/proc/thread-self/mountinfo", root);
	if (result >= 0)
		result = text_read_lines(path, note_mount, &search);
	return result < 0 ? result : (long)search.limit;
}

static uint64_t shows_quota(const char *folder)
{
	char text[FILE_BYTES];

	return read_file(folder, "cpu.max", text) || read_file(folder, "cpu.cfs_quota_us", text);
}

long machine_quota(const char *root, unsigned earlier)
{
	long quota = search_cgroups(root, "cpu", read_cpu_quota);

	return quota > 0 || (!quota && (!earlier || search_cgroups(root, "cpu", shows_quota) > 0)) ?
		       quota :
		       earlier;
}

void machine_read(struct machine *machine, const char *root)
{
	read_nodes(machine, root);
	read_caches(machine, root);
	machine->quota = machine_quota(root, 0);
}

long machine_pids_max(const char *root)
{
	return search_cgroups(root, "pids", read_pids_max);
}

/* The first line maps user 0 to itself, unless a user namespace says otherwise. */
static bool root_is_real(const char *root)
{
	char text[FILE_BYTES];
	const char *rest = text;
	uint64_t inside, outside;

	return !read_file(root, "proc/self/uid_map", text) ||
	       (mask_parse_number(&rest, &inside) && mask_parse_number(&rest, &outside) &&
		!inside && !outside);
}

void machine_read_rules(struct machine_rules *rules, const char *root)
{
	enum { OVERCOMMIT_NEVER = 2 };
	long pids_max = machine_pids_max(root);
	uint64_t value;

	rules->pids_max = MAX(pids_max, 0);
	rules->stock_processes = read_number(root, "proc/sys/kernel/threads-max", &value, NULL) ?
					 value / 2 :
					 RLIM_INFINITY;
	rules->most_mappings =
		read_number(root, "proc/sys/vm/max_map_count", &value, NULL) ? value : 0;
	rules->root_is_real = root_is_real(root);
	rules->strict_overcommit =
		read_number(root, "proc/sys/vm/overcommit_memory", &value, NULL) &&
		value == OVERCOMMIT_NEVER;
}

static bool is_above_process_limit(const struct machine_rules *rules)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { { 0 } };

	return rules->root_is_real &&
	       (!sys(SYS_getuid) ||
		(!sys(SYS_capget, &header, sets) &&
		 sets[0].effective & (CAP_TO_MASK(CAP_SYS_ADMIN) | CAP_TO_MASK(CAP_SYS_RESOURCE))));
}

struct thread_limit machine_thread_limit(const struct machine_rules *rules, unsigned option)
{
	struct thread_limit limit = { UNLIMITED_THREADS, NULL };
	struct rlimit processes;

	if (option)
		return option == UNLIMITED_THREADS ?
			       limit :
			       (struct thread_limit){ option, "--max-threads" };
	if (rules->pids_max)
		limit = (struct thread_limit){ rules->pids_max, "pids.max" };
	if (!sys(SYS_prlimit64, 0, RLIMIT_NPROC, NULL, &processes) &&
	    processes.rlim_cur < MIN(rules->stock_processes, limit.most) &&
	    !is_above_process_limit(rules))
		limit = (struct thread_limit){ MAX(processes.rlim_cur, 1), "RLIMIT_NPROC" };
	return limit;
}

size_t machine_detect(struct machine *machine)
{
	long bytes = sys(SYS_sched_getaffinity, 0, sizeof(machine->allowed), &machine->allowed);
	int policy = MPOL_DEFAULT;
	unsigned cpu = 0;

	sys(SYS_getcpu, &cpu, NULL, NULL);
	cpu %= MAX_CPUS;
	if (bytes <= 0)
		mask_add(&machine->allowed, cpu);
	machine_read(machine, "");
	machine->start_node = machine->node_of[cpu];
	/* Containers may refuse the call, and a seccomp filter may even kill for it. */
	if (machine->node_count > 1)
		sys(SYS_get_mempolicy, &policy, NULL, 0, NULL, 0);
	machine->has_policy = policy != MPOL_DEFAULT;
	return MAX(bytes, 0);
}

void machine_node_cpus(const struct machine *machine, unsigned node, struct cpu_mask *cpus)
{
	memset(cpus, 0, sizeof(*cpus));
	MASK_FOR_EACH(cpu, &machine->allowed)
		if (machine->node_of[cpu] == node)
			mask_add(cpus, cpu);
}
