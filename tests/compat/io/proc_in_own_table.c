/* A thread with a descriptor table of its own finds the same in /proc as the others do. */
#include "files.h"

#include <dirent.h>
#include <sys/prctl.h>

#define FORMAT(...) (snprintf(buffer, sizeof(buffer), __VA_ARGS__), buffer)
#define SAME(got, want) EQ(strcmp(got, want), 0)

static __thread char buffer[128];
static pthread_barrier_t both;
static pid_t other_id;
static int inherited, shared_files;

static void *be_other(void *unused)
{
	other_id = gettid();
	OK(prctl(PR_SET_NAME, "other"));
	pthread_barrier_wait(&both);
	pthread_barrier_wait(&both);
	return unused;
}

static const char *text_of(int fd)
{
	static __thread char text[64];

	text[OK(pread(fd, text, sizeof(text) - 1, 0))] = '\0';
	return text;
}

/* With the one that this opens, if the table is the caller's. */
static int count_open(const char *path)
{
	DIR *folder = opendir(path);
	struct stat status;
	int found = 0;

	for (struct dirent *entry; (entry = readdir(folder));)
		found += entry->d_name[0] != '.';
	OK(stat(path, &status));
	if (status.st_size) /* from Linux 6.2 on */
		EQ(status.st_size, found);
	closedir(folder);
	return found;
}

static void check_own_files(void)
{
	char name[16];
	int fd = OK(open("/proc/thread-self/comm", O_WRONLY));

	EQ(write(fd, "apart", 5), 5);
	OK(close(fd));
	OK(prctl(PR_GET_NAME, name));
	SAME(name, "apart");
	EQ(strtol(text_at(AT_FDCWD, "/proc/thread-self/stat"), NULL, 10), gettid());
	CHECK(strstr(text_at(AT_FDCWD, "/proc/thread-self/status"),
		     FORMAT("\nPid:\t%d\n", gettid())),
	      !=, NULL);
}

static void check_files_of_other(void)
{
	char link[128] = "";
	int folder = OK(open(FORMAT("/proc/self/task/%d", other_id), O_RDONLY));
	int fd = OK(openat(folder, "comm", O_RDONLY)), copy = OK(dup(fd)), ends[2];

	EQ(get(fd), 'o');
	EQ(get(copy), 't');
	OK(readlink(FORMAT("/proc/thread-self/fd/%d", fd), link, sizeof(link)));
	SAME(link, FORMAT("/proc/%d/task/%d/comm", getpid(), other_id));
	OK(close(fd));
	OK(close(copy));
	OK(close(folder));
	OK(pipe(ends)); /* the numbers are no longer those files' */
	put(ends[1], 'p');
	EQ(get(ends[0]), 'p');
	OK(close(ends[0]));
	OK(close(ends[1]));
}

static void *open_for_creator(void *unused __attribute__((unused)))
{
	return (void *)OK(open(FORMAT("/proc/%d/comm", other_id), O_RDONLY));
}

static void *live_apart(void *depth)
{
	OK(unshare(CLONE_FILES));
	SAME(text_of(inherited), "other\n");
	check_own_files();
	check_files_of_other();
	int fd = (int)join(start(open_for_creator, 0));

	SAME(text_of(fd), "other\n");
	OK(close(fd));
	EQ(count_open("/proc/self/fd"), shared_files);
	EQ(count_open("/proc/thread-self/fd"), shared_files + 1);
	if (depth)
		join(start(live_apart, 0));
	SAME(text_of(inherited), "other\n");
	OK(close(inherited));
	return NULL;
}

int main(void)
{
	pthread_barrier_init(&both, NULL, 2);
	pthread_t other = start(be_other, 0);

	pthread_barrier_wait(&both);
	inherited = OK(open(FORMAT("/proc/self/task/%d/comm", other_id), O_RDONLY));
	shared_files = count_open("/proc/self/fd") - 1;
	for (int round = 0; round < 3; round++)
		join(start(live_apart, 1));
	SAME(text_of(inherited), "other\n");
	pthread_barrier_wait(&both);
	join(other);
}
