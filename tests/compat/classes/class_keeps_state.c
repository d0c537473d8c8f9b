/* Each worker has the state that the main thread had when it made it, also after a wait and in a
 * call that blocks. A thread from before does not, and the workers are cheap all the same. */
#include "../rights/filters.h"
#include "virtual.h"
#include <linux/ioprio.h>
#include <linux/landlock.h>
#include <linux/mempolicy.h>
#include <stdint.h>
#include <sys/fsuid.h>
#include <sys/resource.h>

enum { NOBODY = 65534 };

static char *file;
static int file_fd;
static sem_t asked, answered;

static void set_nice(void)
{
	OK(setpriority(PRIO_PROCESS, 0, 19));
}

static int has_nice(void)
{
	return getpriority(PRIO_PROCESS, 0) == 19;
}

static void set_batch(void)
{
	OK(sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){ 0 }));
}

static int has_batch(void)
{
	return sched_getscheduler(0) == SCHED_BATCH;
}

static void set_io_priority(void)
{
	OK(syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, IOPRIO_PRIO_VALUE(IOPRIO_CLASS_BE, 7)));
}

static int has_io_priority(void)
{
	return syscall(SYS_ioprio_get, IOPRIO_WHO_PROCESS, 0) ==
	       IOPRIO_PRIO_VALUE(IOPRIO_CLASS_BE, 7);
}

static void set_memory_policy(void)
{
	if (syscall(SYS_set_mempolicy, MPOL_LOCAL, NULL, 0))
		_exit(0);
}

static int has_memory_policy(void)
{
	int mode = 0;

	syscall(SYS_get_mempolicy, &mode, NULL, 0, NULL, 0);
	return mode == MPOL_LOCAL;
}

static void set_filter(void)
{
	filter_call(SYS_fdatasync, SECCOMP_RET_ERRNO | EDOM);
}

static int has_filter(void)
{
	return fdatasync(file_fd) && errno == EDOM && prctl(PR_GET_SECCOMP) == SECCOMP_MODE_FILTER;
}

static void set_landlock(void)
{
	const uint64_t handled = LANDLOCK_ACCESS_FS_WRITE_FILE;
	long ruleset = syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);

	if (ruleset < 0)
		_exit(0);
	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	OK(syscall(SYS_landlock_restrict_self, ruleset, 0));
}

static int cannot_open(void)
{
	int fd = open(file, O_WRONLY);

	return fd < 0 ? errno == EACCES : close(fd);
}

static void set_file_user(void)
{
	if (geteuid())
		_exit(0);
	setfsuid(NOBODY);
}

static void set_host_name(void)
{
	if (unshare(CLONE_NEWUTS))
		_exit(0);
	OK(sethostname("apart", 5));
}

static int has_host_name(void)
{
	char name[256];

	OK(gethostname(name, sizeof name));
	return !strcmp(name, "apart");
}

static const struct kind {
	const char *name;
	void (*set)(void);
	int (*holds)(void);
} kinds[] = {
	{ "nice", set_nice, has_nice },
	{ "policy", set_batch, has_batch },
	{ "I/O priority", set_io_priority, has_io_priority },
	{ "memory policy", set_memory_policy, has_memory_policy },
	{ "seccomp", set_filter, has_filter },
	{ "Landlock", set_landlock, cannot_open },
	{ "file user", set_file_user, cannot_open },
	{ "namespace", set_host_name, has_host_name },
}, *kind;

static void *library_thread(void *unused)
{
	for (;;) {
		take(&asked);
		EQ(kind->holds(), 0);
		OK(sem_post(&answered));
	}
	return unused;
}

static void check_both(long index)
{
	EQ(kind->holds(), 1);
	if (index % 20)
		return;
	OK(sem_post(&asked));
	take(&answered);
	usleep(100);
	EQ(kind->holds(), 1);
}

static void daemon_with(long index)
{
	kind = &kinds[index];
	if (kind->holds())
		return;
	OK(sem_init(&asked, 0, 0));
	OK(sem_init(&answered, 0, 0));
	start(library_thread, 0);
	kind->set();
	crowd_stays_virtual(check_both, check_both);
}

int main(void)
{
	int failed = 0;

	file_fd = OK(mkstemp(file = temp_name()));
	for (size_t i = 0; i < COUNT(kinds); i++)
		failed |= fails_apart(kinds[i].name, daemon_with, (long)i);
	OK(unlink(file));
	return failed;
}
