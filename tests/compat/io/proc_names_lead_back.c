/* The names that /proc gives to a thread's open files, and to a working directory there, are the
 * thread's. Its files do not splice. */
#include "check.h"
#include <limits.h>
#include <sys/sendfile.h>

static void expect_link(const char *link, const char *wanted)
{
	char target[PATH_MAX] = "";

	EQ(readlink(link, target, sizeof(target)), strlen(wanted));
	EQ(strcmp(target, wanted), 0);
	EQ(readlink(link, target, 1), 1);
}

static void check_file(const char *folder, const char *file)
{
	char name[PATH_MAX], link[64];
	int ends[2];

	snprintf(name, sizeof(name), "%s%s", folder, file);
	int fd = OK(open(name, O_RDONLY));

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	expect_link(link, name);
	OK(pipe(ends));
	FAILS(sendfile(ends[1], fd, NULL, 100), EINVAL);
	FAILS(splice(fd, NULL, ends[1], NULL, 100, 0), EINVAL);
}

static void *look(void *unused)
{
	const char *const files[] = { "", "/comm", "/stat", "/status", "/schedstat" };
	char folder[64], found[PATH_MAX];

	snprintf(folder, sizeof(folder), "/proc/%d/task/%d", getpid(), gettid());
	for (size_t i = 0; i < sizeof(files) / sizeof(*files); i++)
		check_file(folder, files[i]);
	OK(chdir("/proc/thread-self"));
	EQ(strcmp(getcwd(found, sizeof(found)), folder), 0);
	EQ(getcwd(found, strlen(folder)), NULL);
	expect_link("/proc/self/cwd", folder);
	OK(chdir("/"));
	expect_link("/proc/self/cwd", "/");
	return unused;
}

int main(void)
{
	join(start(look, 0));
}
