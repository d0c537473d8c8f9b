/* /proc/self/task lists the program's threads and answers for each, by any route. */
#include "files.h"

#include <dirent.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { THREADS = 1500 }; /* more than one getdents call holds */

static pthread_barrier_t everyone;
static pid_t ids[THREADS];

#define FORMAT(...) (snprintf(buffer, sizeof(buffer), __VA_ARGS__), buffer)
#define HAS(text, part) CHECK(strstr(text, part), !=, NULL)

static __thread char buffer[128];

static void *be_listed(void *index)
{
	ids[(long)index] = gettid();
	OK(prctl(PR_SET_NAME, FORMAT("a) %ld", (long)index)));
	mask(SIG_BLOCK, SIGUSR1);
	pthread_barrier_wait(&everyone);
	pthread_barrier_wait(&everyone);
	return NULL;
}

static void check_listing(DIR *tasks, int others)
{
	struct stat status;
	long sum = getpid();
	int listed = 0;

	rewinddir(tasks);
	for (int i = 0; i < others; i++)
		sum += ids[i];
	for (struct dirent *entry; (entry = readdir(tasks)); listed++) {
		EQ(entry->d_type, DT_DIR);
		sum -= strtol(entry->d_name, NULL, 10);
	}
	EQ(listed, others + 3);
	EQ(sum, 0);
	OK(stat("/proc/self/task", &status));
	EQ(status.st_nlink, others + 3);
}

static void check_routes(int tasks, pid_t id, const char *name)
{
	struct stat status;

	EQ(strcmp(text_at(AT_FDCWD, FORMAT("/proc/self/task/%d/comm", id)), name), 0);
	EQ(strcmp(text_at(AT_FDCWD, FORMAT("/proc/%d/task/%d/comm", getpid(), id)), name), 0);
	EQ(strcmp(text_at(AT_FDCWD, FORMAT("/proc//./%d/comm", id)), name), 0);
	EQ(strcmp(text_at(tasks, FORMAT("%d/comm", id)), name), 0);
	int folder = OK(openat(tasks, FORMAT("%d", id), O_RDONLY | O_DIRECTORY));

	EQ(strcmp(text_at(folder, "comm"), name), 0);
	OK(fchdir(folder));
	EQ(strcmp(text_at(AT_FDCWD, "comm"), name), 0);
	OK(chdir("/proc/self"));
	OK(access(FORMAT("task/%d/maps", id), R_OK));
	OK(stat(FORMAT("task/%d", id), &status));
	EQ(S_ISDIR(status.st_mode), true);
	OK(readlinkat(tasks, FORMAT("%d/fd/0", id), &(char){ 0 }, 1));
	FAILS(access(FORMAT("task/0%d", id), F_OK), ENOENT);
	OK(close(folder));
}

static void check_contents(int tasks, int index)
{
	char text[8192], cpus[256];

	sscanf(strstr(text_at(AT_FDCWD, "/proc/self/status"), "Cpus_allowed:"), "%255[^M]", cpus);
	while (!strstr(text_at(tasks, FORMAT("%d/stat", ids[index])), ") S "))
		sleep_ms(1);
	snprintf(text, sizeof(text), "%s", text_at(tasks, FORMAT("%d/stat", ids[index])));
	HAS(text, FORMAT("%d (a) %d) S %d ", ids[index], index, getppid()));
	snprintf(text, sizeof(text), "%s", text_at(tasks, FORMAT("%d/status", ids[index])));
	HAS(text, FORMAT("Name:\ta) %d\n", index));
	HAS(text, FORMAT("\nPid:\t%d\n", ids[index]));
	HAS(text, FORMAT("\nTgid:\t%d\n", getpid()));
	HAS(text, "\nState:\tS (sleeping)\n");
	HAS(text, "\nSigBlk:\t0000000000000200\n");
	HAS(text, cpus);
	HAS(text_at(AT_FDCWD, "/proc/self/status"), "\nSigBlk:\t0000000000000000\n");
}

static void *check_own(void *unused)
{
	char text[64] = "";
	int fd = OK(open("/proc/thread-self/comm", O_RDWR)), copy = OK(dup(fd));

	OK(readlink("/proc/thread-self", text, sizeof(text)));
	EQ(strcmp(text, FORMAT("%d/task/%d", getpid(), gettid())), 0);
	EQ(write(fd, "a name that is too long", 23), 23);
	OK(prctl(PR_GET_NAME, text));
	EQ(strcmp(text, "a name that is "), 0);
	EQ(get(fd), 'a');
	EQ(get(copy), ' ');
	OK(prctl(PR_SET_NAME, "new"));
	EQ(pread(fd, text, sizeof(text), 0), 4);
	EQ(memcmp(text, "new\n", 4), 0);
	FAILS(write(OK(open("/proc/thread-self/comm", O_RDONLY)), "x", 1), EBADF);
	while (clock_ms(CLOCK_THREAD_CPUTIME_ID) < 50)
		continue;
	const char *field = text_at(AT_FDCWD, "/proc/thread-self/stat");

	HAS(field, "(new) R ");
	for (int skipped = 0; skipped < 13; skipped++)
		field = strchr(field, ' ') + 1;
	long ticks = strtol(field, NULL, 10) + strtol(strchr(field, ' '), NULL, 10);

	CHECK(ticks, >=, 3);
	CHECK(ticks, <=, clock_ms(CLOCK_THREAD_CPUTIME_ID) / 10 + 1);
	return unused;
}

int main(void)
{
	DIR *tasks = opendir("/proc/self/task"); /* before there is any thread */
	static pthread_t threads[THREADS];
	char name[16];

	pthread_barrier_init(&everyone, NULL, THREADS + 1);
	for (int i = 0; i < THREADS; i++)
		threads[i] = start(be_listed, i);
	pthread_barrier_wait(&everyone);
	check_listing(tasks, THREADS);
	check_routes(dirfd(tasks), ids[7], "a) 7\n");
	check_contents(dirfd(tasks), 8);
	EQ(pthread_setname_np(threads[7], "renamed"), 0);
	check_routes(dirfd(tasks), ids[7], "renamed\n");
	join(start(check_own, 0));
	EQ(write(OK(open("/proc/self/comm", O_WRONLY)), "main", 4), 4);
	OK(prctl(PR_GET_NAME, name));
	EQ(strcmp(name, "main"), 0);

	int left_open = OK(openat(dirfd(tasks), FORMAT("%d/stat", ids[0]), O_RDONLY));

	pthread_barrier_wait(&everyone);
	for (int i = 0; i < THREADS; i++)
		join(threads[i]);
	/* A joined thread may take a moment more to go. */
	for (struct stat status = { .st_nlink = 4 }; status.st_nlink > 3; sleep_ms(1))
		OK(stat("/proc/self/task", &status));
	check_listing(tasks, 0);
	FAILS(access(FORMAT("/proc/self/task/%d", ids[0]), F_OK), ENOENT);
	FAILS(read(left_open, name, 1), ESRCH);
	closedir(tasks);
}
