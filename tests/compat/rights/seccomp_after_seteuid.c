/* A filter for all threads neither takes capabilities from later threads, nor lets a kernel thread
 * keep an id that the program gives up afterwards. */
#include "filters.h"
#include <glob.h>
#include <linux/capability.h>

enum { NOBODY = 65534, PATIENCE_MS = 20000 };

static void *effective(void *unused __attribute__((unused)))
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct halves[2];

	OK(syscall(SYS_capget, &header, halves));
	return (void *)(long)halves[0].effective;
}

static void filter_all(void)
{
	filter_calls(&(int){ SYS_acct }, 1, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW,
		     SECCOMP_FILTER_FLAG_TSYNC);
}

static void regain_before(long unused __attribute__((unused)))
{
	join(start(effective, 0));
	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	OK(seteuid(NOBODY));
	OK(seteuid(0));
	filter_all();
	EQ(join(start(effective, 0)), effective(NULL));
}

static int count_roots(const char *pattern)
{
	char line[256];
	glob_t tasks;
	int roots = 0;

	EQ(glob(pattern, 0, NULL, &tasks), 0);
	for (size_t i = 0; i < tasks.gl_pathc; i++) {
		FILE *status = fopen(tasks.gl_pathv[i], "re");

		while (status && fgets(line, sizeof(line), status))
			roots += !strncmp(line, "Uid:\t0\t0\t", 9);
		if (status)
			fclose(status);
	}
	globfree(&tasks);
	return roots;
}

/* Only another process sees all the kernel threads. Some may still be ending. */
static void await_no_roots(long process)
{
	char pattern[64];

	snprintf(pattern, sizeof(pattern), "/proc/%ld/task/*/status", process);
	for (long began = now_ms(); count_roots(pattern); sleep_ms(1))
		CHECK(now_ms() - began, <, PATIENCE_MS);
}

static void regain_after(long unused __attribute__((unused)))
{
	join(start(effective, 0));
	OK(seteuid(NOBODY));
	filter_all();
	OK(seteuid(0));
	OK(syscall(SYS_setresuid, -1, NOBODY, -1));
	EQ(fails_apart("the kernel threads", await_no_roots, getpid()), 0);
}

int main(void)
{
	need(!geteuid() && !getuid() && !seteuid(NOBODY) && !seteuid(0), "root, and another user");
	return fails_apart("regained before", regain_before, 0) |
	       fails_apart("regained after", regain_after, 0);
}
