#include "numa/machine.h"

#include <fcntl.h>
#include <linux/mempolicy.h>

#include "base/sys.h"

enum { PATH_BYTES = 1024, FILE_BYTES = 4096, LOCAL_DISTANCE = 10, REMOTE_DISTANCE = 20 };

static bool read_file(const char *folder, const char *name, char text[FILE_BYTES])
{
	text_format(text, FILE_BYTES, "%s/%s", folder, name);
	long fd = sys(SYS_open, text, O_RDONLY | O_CLOEXEC);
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
	if (!read_mask(root, "sys/devices/system/node/has_memory", &with_memory))
		with_memory = online;
	/* The CPUs of nodes past the limit count as the first node's. */
	MASK_FOR_EACH(id, &online)
		if (machine->node_count < MAX_NODES)
			machine->nodes[machine->node_count++] = (struct machine_node){
				.id = id,
				.has_memory = mask_has(&with_memory, id),
			};
	for (unsigned i = 0; i < machine->node_count; i++)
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

struct quota_search {
	const char *root;
	char groups[CGROUP_VERSIONS][PATH_BYTES];
	unsigned quota;
};

static const char *past(const char *text, char separator)
{
	while (*text && *text++ != separator)
		continue;
	return text;
}

/* Is the cpu controller in this list, which ends with a colon or with the text? */
static bool lists_cpu(const char *list)
{
	for (bool starts = true; *list && *list != ':'; starts = *list++ == ',') {
		const char *rest = starts ? text_after(list, "cpu") : NULL;

		if (rest && (!*rest || *rest == ',' || *rest == ':'))
			return true;
	}
	return false;
}

static void note_group(const char *line, void *data)
{
	struct quota_search *search = data;
	const char *controllers = past(line, ':');

	if (*controllers == ':' || lists_cpu(controllers))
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

static void note_quota(struct quota_search *search, const char *folder)
{
	uint64_t quota, period;

	/* "max" and "-1" say that there is none. */
	if (!read_number(folder, "cpu.max", &quota, &period) &&
	    !(read_number(folder, "cpu.cfs_quota_us", &quota, NULL) &&
	      read_number(folder, "cpu.cfs_period_us", &period, NULL)))
		return;
	uint64_t cpus = period ? MIN((quota + period - 1) / period, MAX_CPUS) : 0;

	if (cpus && (!search->quota || cpus < search->quota))
		search->quota = cpus;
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
	struct quota_search *search = data;
	const char *subtree = past(past(past(line, ' '), ' '), ' '), *type = subtree, *group = "";
	char path[PATH_BYTES];

	while (*type && !text_after(type, "- "))
		type = past(type, ' ');
	if (text_after(type, "- cgroup2 "))
		group = search->groups[CGROUP_V2];
	else if (text_after(type, "- cgroup ") && lists_cpu(past(past(past(type, ' '), ' '), ' ')))
		group = search->groups[CGROUP_V1];
	if (append_field(path, 0, subtree) == 1)
		path[0] = '\0';
	const char *below = *group ? text_after(group, path) : NULL;

	if (!below || (*below && *below != '/'))
		return;
	size_t top = append_field(path, text_format(path, sizeof(path), "%s", search->root),
				  past(subtree, ' '));

	/* The tightest quota on the way up holds. */
	for (size_t end = top + text_format(path + top, sizeof(path) - top, "%s", below);
	     end && end >= top; end--) {
		if (!path[end] || path[end] == '/') {
			path[end] = '\0';
			note_quota(search, path);
		}
	}
}

static unsigned read_quota(const char *root)
{
	struct quota_search search = { .root = root };
	char path[PATH_BYTES];

	text_format(path, sizeof(path), "%s/proc/self/cgroup", root);
	text_read_lines(path, note_group, &search);
	text_format(path, sizeof(path), "%s/proc/self/mountinfo", root);
	text_read_lines(path, note_mount, &search);
	return search.quota;
}

void machine_read(struct machine *machine, const char *root)
{
	read_nodes(machine, root);
	read_caches(machine, root);
	machine->quota = read_quota(root);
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
