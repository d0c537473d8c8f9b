/* When the only live thread drops its capabilities, nothing in the process has them any more.
 * Daemons that call libcap or libcap-ng after a threaded start-up rely on it. */
#include "check.h"
#include <glob.h>
#include <linux/capability.h>
#include <sys/syscall.h>

/* From a child: how many of the kernel threads of this process lack the line in their status. */
static int tasks_without(const char *line)
{
	char pattern[64], status[8192];
	snprintf(pattern, sizeof pattern, "/proc/%d/task/*/status", getpid());
	pid_t child = OK(fork());
	if (child)
		return reap(child);
	int lacking = 1;
	/* A thread that has been joined may be listed for a moment longer. */
	for (long began = now_ms(); lacking && now_ms() - began < 1000; sleep_ms(5)) {
		glob_t tasks;
		EQ(glob(pattern, 0, NULL, &tasks), 0);
		lacking = 0;
		for (size_t i = 0; i < tasks.gl_pathc; i++) {
			int fd = open(tasks.gl_pathv[i], O_RDONLY),
			    length = read(fd, status, sizeof status);
			lacking += length > 0 && !memmem(status, length, line, strlen(line));
			close(fd);
		}
		globfree(&tasks);
	}
	_exit(lacking);
}

static void *nothing(void *arg)
{
	return arg;
}

int main(void)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct caps[2];
	OK(syscall(SYS_capget, &header, caps));
	if (!caps[0].permitted)
		return puts("no capabilities to drop"), 77;
	join(start(nothing, 0));
	memset(caps, 0, sizeof caps);
	OK(syscall(SYS_capset, &header, caps));
	EQ(tasks_without("CapPrm:\t0000000000000000\n"), 0);
}
