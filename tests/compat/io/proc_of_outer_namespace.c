/* In a new PID namespace with the old /proc, a process's own files still count and name its
 * threads.
 */
#include "skip.h"
#include <dirent.h>
#include <sched.h>
#include <sys/prctl.h>

enum { THREADS = 6 };

static pthread_barrier_t everyone;

static char *text_of(const char *path, char text[4096])
{
	int fd = OK(open(path, O_RDONLY));

	text[OK(read(fd, text, 4095))] = '\0';
	OK(close(fd));
	return text;
}

static void *check_own_files(void *unused)
{
	char text[4096];

	OK(prctl(PR_SET_NAME, "worker"));
	EQ(strcmp(text_of("/proc/thread-self/comm", text), "worker\n"), 0);
	pthread_barrier_wait(&everyone);
	pthread_barrier_wait(&everyone);
	return unused;
}

static void check_listing(long shown)
{
	DIR *list = opendir("/proc/self/task");
	char path[300], text[4096];
	int workers = 0, mains = 0;

	for (struct dirent *entry; (entry = readdir(list));) {
		long id = strtol(entry->d_name, NULL, 10);

		snprintf(path, sizeof path, "/proc/%ld/task/%ld/stat", shown, id);
		if (id)
			EQ(strtol(text_of(path, text), NULL, 10), id);
		workers += id && strstr(text, "(worker)");
		mains += id == shown;
	}
	OK(closedir(list));
	EQ(workers, THREADS);
	EQ(mains, 1);
}

static void check_inside(long unused __attribute__((unused)))
{
	pthread_t threads[THREADS];
	char link[64] = "", expected[64], text[4096];

	pthread_barrier_init(&everyone, NULL, THREADS + 1);
	for (int i = 0; i < THREADS; i++)
		threads[i] = start(check_own_files, 0);
	pthread_barrier_wait(&everyone);
	OK(readlink("/proc/self", link, sizeof link - 1));
	long shown = CHECK(strtol(link, NULL, 10), !=, getpid());

	OK(readlink("/proc/thread-self", link, sizeof link - 1));
	snprintf(expected, sizeof expected, "%ld/task/%ld", shown, shown);
	EQ(strcmp(link, expected), 0);
	snprintf(link, sizeof link, "/proc/%ld/status", shown);
	CHECK(strstr(text_of(link, text), "Threads:\t7\n"), !=, NULL);
	CHECK(strstr(text, "State:\tR"), !=, NULL);
	EQ(strtol(text_of("/proc/self/stat", text), NULL, 10), shown);
	check_listing(shown);
	pthread_barrier_wait(&everyone);
	for (int i = 0; i < THREADS; i++)
		join(threads[i]);
}

int main(void)
{
	need(!unshare(CLONE_NEWPID) || !unshare(CLONE_NEWUSER | CLONE_NEWPID), "a PID namespace");
	return fails_apart("inside", check_inside, 0);
}
