#include "api/host/traits.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/ioprio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/mask.h"
#include "base/sys.h"

#define NODES_FOLDER "/sys/devices/system/node"

static uint64_t mix(uint64_t digest, uint64_t value)
{
	digest = (digest ^ value) * 0x9e3779b97f4a7c15;
	return digest ^ digest >> 32;
}

/* A seccomp filter need allow no more than the base set of docs/sandboxes.md. */
static bool is_filtered(void)
{
	return sys(SYS_prctl, PR_GET_SECCOMP);
}

static uint64_t digest_scheduling(int tid, bool filtered)
{
	struct cpu_mask cpus;
	int priority = 0;
	long bytes = sys(SYS_sched_getaffinity, tid, sizeof(cpus), &cpus);
	uint64_t digest = mix(filtered, sys(SYS_getpriority, PRIO_PROCESS, tid));

	digest = mix(digest, sys(SYS_sched_getscheduler, tid));
	sys(SYS_sched_getparam, tid, &priority);
	for (long i = 0; i < bytes / (long)sizeof(cpus.words[0]); i++)
		digest = mix(digest, cpus.words[i]);
	if (!filtered)
		digest = mix(digest, sys(SYS_ioprio_get, IOPRIO_WHO_PROCESS, tid));
	return mix(digest, priority);
}

uint64_t traits_scheduling_digest(int tid)
{
	return digest_scheduling(tid, is_filtered());
}

static uint64_t digest_namespaces(uint64_t digest)
{
	static const char *const kinds[] = { "cgroup",		 "ipc", "mnt", "net",
					     "pid_for_children", "uts" };

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		char path[64], target[64] = "";

		text_format(path, sizeof(path), "/proc/thread-self/ns/%s", kinds[i]);
		for (long at = sys_readlink(path, target, sizeof(target)); at > 0;)
			digest = mix(digest, target[--at]);
	}
	return digest;
}

uint64_t traits_digest(void)
{
	struct __user_cap_header_struct whose = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct rights[_LINUX_CAPABILITY_U32S_3] = { 0 };
	bool filtered = is_filtered();
	uint64_t digest = digest_scheduling(0, filtered);
	int memory_policy = 0;

	sys(SYS_capget, &whose, rights);
	for (size_t i = 0; i < ARRAY_SIZE(rights); i++)
		digest = mix(digest, (uint64_t)rights[i].permitted << 32 | rights[i].effective);
	digest = mix(digest, sys(SYS_getuid));
	digest = mix(digest, sys(SYS_prctl, PR_GET_NO_NEW_PRIVS));
	if (!filtered)
		sys(SYS_get_mempolicy, &memory_policy);
	digest = mix(digest, memory_policy);
	/* These are slow to read, and nobody else can change them. */
	return rights[0].permitted & CAP_TO_MASK(CAP_SYS_ADMIN) ? digest_namespaces(digest) :
								  digest;
}

static void read_cpus(const char *line, void *cpus)
{
	mask_parse(line, cpus);
}

int traits_move_to_node(unsigned node)
{
	struct cpu_mask cpus = { 0 }, allowed = { 0 };
	struct stat folder;
	char path[64];

	if (sys(SYS_newfstatat, AT_FDCWD, NODES_FOLDER, &folder, 0))
		return node ? -EINVAL : 0; /* it counts as one node */
	text_format(path, sizeof(path), NODES_FOLDER "/node%u/cpulist", node);
	text_read_lines(path, read_cpus, &cpus);
	sys(SYS_sched_getaffinity, 0, sizeof(allowed), &allowed);
	for (size_t i = 0; i < ARRAY_SIZE(cpus.words); i++)
		cpus.words[i] &= allowed.words[i];
	if (!memcmp(&cpus, &allowed, sizeof(cpus)))
		return 0;
	return mask_count(&cpus) ? (int)sys(SYS_sched_setaffinity, 0, sizeof(cpus), &cpus) :
				   -EINVAL;
}
