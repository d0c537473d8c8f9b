/* A call or an option that is newer than weft may set something in the calling task, so it is made
 * on a kernel thread of the caller's own. Another process then finds one with the caller's name. */
#include "check.h"
#include <glob.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { UNKNOWN = 900 };

static int has_task_named(pid_t process, const char *name)
{
	char text[64];
	int found = 0;
	glob_t tasks;

	snprintf(text, sizeof text, "/proc/%d/task/*/comm", process);
	EQ(glob(text, 0, NULL, &tasks), 0);
	for (size_t i = 0; i < tasks.gl_pathc && !found; i++) {
		int fd = open(tasks.gl_pathv[i], O_RDONLY);

		found = read(fd, text, sizeof text) > 0 && !strncmp(text, name, strlen(name));
		close(fd);
	}
	globfree(&tasks);
	return found;
}

static int called[2], seen[2];

static void *caller(void *number)
{
	char name[16];

	snprintf(name, sizeof name, "call-%ld", (long)number);
	OK(prctl(PR_SET_NAME, name));
	EQ(syscall((long)number, UNKNOWN, 0, 0, 0, 0), -1);
	put(called[1], 'c');
	get(seen[0]);
	return NULL;
}

static void check_from_outside(long number)
{
	pid_t process = getpid();
	pthread_t t = start(caller, number);
	char name[16];

	get(called[0]);
	snprintf(name, sizeof name, "call-%ld", number);
	pid_t child = OK(fork());

	if (child == 0)
		_exit(has_task_named(process, name));
	EQ(reap(child), 1);
	put(seen[1], 's');
	join(t);
}

int main(void)
{
	const long numbers[] = { UNKNOWN, SYS_prctl, SYS_arch_prctl, SYS_keyctl, SYS_seccomp };

	OK(pipe(called));
	OK(pipe(seen));
	for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
		check_from_outside(numbers[i]);
}
