/* Files of /proc that were opened before the first thread count the program's threads, as sandboxes
 * expect. They show a main thread that has left as a zombie. */
#include "check.h"
#include <sys/stat.h>
#include <sys/syscall.h>

enum { PATIENCE_MS = 10000 };

static int status, tasks;

static int status_has(const char *line)
{
	char text[4096] = "";

	OK(pread(status, text, sizeof text - 1, 0));
	return strstr(text, line) != NULL;
}

static void expect_two_threads(void)
{
	struct stat folder;

	EQ(status_has("Threads:\t2\n"), 1);
	OK(syscall(SYS_fstat, tasks, &folder));
	EQ(folder.st_nlink, 2 + 2);
	OK(fstatat(tasks, "", &folder, AT_EMPTY_PATH));
	EQ(folder.st_nlink, 2 + 2);
}

static void *outlive(void *main_thread)
{
	expect_two_threads();
	join((pthread_t)main_thread);
	for (long deadline = now_ms() + PATIENCE_MS; !status_has("State:\tZ"); sleep_ms(1))
		CHECK(now_ms(), <, deadline);
	expect_two_threads();
	exit(0);
}

int main(void)
{
	status = OK(open("/proc/self/status", O_RDONLY));
	tasks = OK(open("/proc/self/task", O_RDONLY));
	start(outlive, (long)pthread_self());
	EQ(status_has("State:\tR"), 1);
	pthread_exit(NULL);
}
