/* Once no thread of the program has a right, no task that another process can see has it: whether
 * the only thread dropped it, every thread did, or the last one that had it has ended. */
#include "filters.h"
#include <glob.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <sched.h>
#include <sys/fsuid.h>

enum { NOBODY = 65534 };
enum { ONLY_THREAD, EVERY_THREAD, KEEPER_ENDS, ORDERS };

static pthread_barrier_t step;
static int joint_space;

static void drop_new_privileges(void)
{
	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
}
static void drop_bounding(void)
{
	OK(prctl(PR_CAPBSET_DROP, CAP_NET_RAW));
}
static void drop_ambient(void)
{
	OK(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0));
}
static void drop_user(void)
{
	OK(syscall(SYS_setresuid, NOBODY, NOBODY, NOBODY));
}
static void drop_file_user(void)
{
	setfsuid(NOBODY);
}
static void drop_groups(void)
{
	OK(syscall(SYS_setgroups, 1, &(gid_t){ NOBODY }));
}
static void drop_syscall(void)
{
	filter_call(SYS_ptrace, SECCOMP_RET_KILL_PROCESS);
}
static void drop_network(void)
{
	OK(setns(joint_space, CLONE_NEWNET));
}

static void drop_root(void)
{
	OK(unshare(CLONE_FS));
	OK(chroot("/dev"));
}

static void drop_root_under_landlock(void)
{
	const struct landlock_ruleset_attr handled = { LANDLOCK_ACCESS_FS_MAKE_FIFO };
	long ruleset = syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);

	if (ruleset >= 0) /* not every kernel has it */
		OK(syscall(SYS_landlock_restrict_self, ruleset, 0));
	drop_root();
}

/* As libcap-ng does it: the capabilities outlast the change of user, and go afterwards. */
static void drop_in_steps(void)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct caps[2] = { { 1 << CAP_SETGID, 1 << CAP_SETGID, 0 } };

	OK(prctl(PR_SET_KEEPCAPS, 1));
	drop_user();
	OK(syscall(SYS_capset, &header, caps));
	OK(syscall(SYS_setresgid, NOBODY, NOBODY, NOBODY));
}

static const struct right {
	const char *name;
	void (*drop)(void);
	const char *key; /* a line of `status`, or a link if it has no colon */
} rights[] = {
	{ "new privileges", drop_new_privileges, "NoNewPrivs:" },
	{ "bounding set", drop_bounding, "CapBnd:" },
	{ "ambient set", drop_ambient, "CapAmb:" },
	{ "user", drop_user, "Uid:" },
	{ "user for files", drop_file_user, "Uid:" },
	{ "groups", drop_groups, "Groups:" },
	{ "syscall", drop_syscall, "Seccomp:" },
	{ "network", drop_network, "ns/net" },
	{ "root directory", drop_root, "root" },
	{ "root directory, under Landlock", drop_root_under_landlock, "root" },
	{ "group, in steps", drop_in_steps, "Gid:" },
	{ "capabilities, in steps", drop_in_steps, "CapPrm:" },
};

/* False if the task has ended. */
static int describe(const char *task, const char *key, char value[256])
{
	char path[128];
	int found = 0;

	memset(value, 0, 256);
	snprintf(path, sizeof path, "%s/%s", task, strchr(key, ':') ? "status" : key);
	if (!strchr(key, ':'))
		return readlink(path, value, 255) > 0;
	FILE *status = fopen(path, "r");

	while (status && !found && fgets(value, 256, status))
		found = !strncmp(value, key, strlen(key));
	if (status)
		fclose(status);
	return found;
}

static int tasks_as_before(pid_t process, const char *key)
{
	char pattern[64], before[256], now[256];
	int count = 0;
	glob_t tasks;

	EQ(describe("/proc/self", key, before), 1);
	snprintf(pattern, sizeof pattern, "/proc/%d/task/*", process);
	EQ(glob(pattern, 0, NULL, &tasks), 0);
	for (size_t i = 0; i < tasks.gl_pathc; i++)
		count += describe(tasks.gl_pathv[i], key, now) && !strcmp(before, now);
	globfree(&tasks);
	return count;
}

static void *companion(void *which)
{
	int order = (long)which % ORDERS;

	if (order != ONLY_THREAD)
		pthread_barrier_wait(&step);
	if (order == EVERY_THREAD) {
		rights[(long)which / ORDERS].drop();
		pthread_barrier_wait(&step);
		pause();
	}
	return NULL;
}

static void drop_in_order(long which)
{
	pthread_barrier_init(&step, NULL, 2);
	pthread_t other = start(companion, which);

	if (which % ORDERS == ONLY_THREAD)
		join(other);
	rights[which / ORDERS].drop();
	if (which % ORDERS != ONLY_THREAD)
		pthread_barrier_wait(&step);
	if (which % ORDERS == EVERY_THREAD)
		pthread_barrier_wait(&step);
	if (which % ORDERS == KEEPER_ENDS)
		join(other);
}

static void *nothing(void *unused)
{
	return unused;
}

/* The flag is set before the first thread, and libc changes the user of all. */
static void stop_keeping_capabilities(long unused)
{
	(void)unused;
	OK(prctl(PR_SET_KEEPCAPS, 1));
	join(start(nothing, 0));
	OK(prctl(PR_SET_KEEPCAPS, 0));
	OK(setuid(NOBODY));
}

static void watch(const char *key, void (*drop)(long), long which)
{
	int dropped[2], seen[2];

	OK(pipe(dropped));
	OK(pipe(seen));
	pid_t child = OK(fork());

	if (child == 0) {
		close(seen[1]);
		drop(which);
		put(dropped[1], 'd');
		_exit(get(seen[0]) != 's');
	}
	close(dropped[1]);
	get(dropped[0]);
	/* A thread that has been joined may be listed for a moment longer. */
	for (long began = now_ms(); tasks_as_before(child, key) && now_ms() - began < 1000;)
		sleep_ms(2);
	EQ(tasks_as_before(child, key), 0);
	put(seen[1], 's');
	EQ(reap(child), 0);
}

static void watch_drop(long which)
{
	watch(rights[which / ORDERS].key, drop_in_order, which);
}

static void gain_rights_to_drop(void)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct caps[2];

	need(!unshare(CLONE_NEWNET) && !geteuid(), "root");
	need(!prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) && !prctl(PR_GET_SECCOMP), "no sandbox");
	joint_space = OK(open("/proc/self/ns/net", O_RDONLY));
	OK(unshare(CLONE_NEWNET));
	OK(syscall(SYS_capget, &header, caps));
	caps[0].inheritable |= 1 << CAP_KILL;
	OK(syscall(SYS_capset, &header, caps));
	OK(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_KILL, 0, 0));
}

int main(void)
{
	int failed = 0;

	gain_rights_to_drop();
	for (size_t which = 0; which < COUNT(rights) * ORDERS; which++)
		failed |= fails_apart(rights[which / ORDERS].name, watch_drop, (long)which);
	watch("CapPrm:", stop_keeping_capabilities, 0);
	return failed;
}
