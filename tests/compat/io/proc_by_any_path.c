/* /proc answers for a thread however the path gets there: through links, `..`, a long name, an open
 * directory or another mount. */
#include "files.h"
#include "skip.h"

#include <dirent.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static char *home;

/* It lasts for the next few calls. */
__attribute__((format(printf, 1, 2))) static const char *text(const char *format, ...)
{
	static char buffers[16][PATH_MAX];
	static unsigned turn;
	char *buffer = buffers[turn++ % LENGTH(buffers)];
	va_list values;

	va_start(values, format);
	vsnprintf(buffer, PATH_MAX, format, values);
	va_end(values);
	return buffer;
}

static void expect_text(const char *got, const char *wanted, const char *path)
{
	if (strcmp(got, wanted) != 0)
		dprintf(2, "%s: got %s, expected %s\n", path, got, wanted), _exit(1);
}

static const char *link_text(const char *link)
{
	char target[PATH_MAX] = "";

	OK(readlink(link, target, sizeof(target) - 1));
	return text("%s", target);
}

static int count_entries(const char *folder)
{
	DIR *list = (DIR *)CHECK(opendir(folder), !=, NULL);
	int count = 0;

	for (struct dirent *entry; (entry = readdir(list));)
		count += entry->d_name[0] != '.';
	OK(closedir(list));
	return count;
}

/* The path must lead to the calling thread's directory, in a process of two threads. */
static void check_folder(const char *given)
{
	char *folder = strdup(given), found[PATH_MAX];
	struct stat status;
	int fd = OK(open(folder, O_RDONLY | O_DIRECTORY));

	expect_text(text_at(AT_FDCWD, text("%s/comm", folder)), "worker\n", folder);
	expect_text(text_at(fd, "comm"), "worker\n", folder);
	expect_text(text_at(fd, "fd/../comm"), "worker\n", folder);
	EQ(strtol(text_at(AT_FDCWD, text("/dev/fd/%d/stat", fd)), NULL, 10), gettid());
	OK(access(text("%s/status", folder), R_OK));
	OK(stat(text("%s/..", folder), &status));
	EQ(status.st_nlink, 2 + 2);
	EQ(count_entries(text("%s/..", folder)), 2);
	EQ(strtol(strrchr(link_text(text("%s/fd/%d", folder, fd)), '/') + 1, NULL, 10), gettid());
	OK(chdir(folder));
	EQ(strtol(strrchr(getcwd(found, sizeof(found)), '/') + 1, NULL, 10), gettid());
	expect_text(text_at(AT_FDCWD, "comm"), "worker\n", folder);
	OK(chdir(home));
	OK(close(fd));
	free(folder);
}

static void check_top(const char *given)
{
	char *top = strdup(given);
	int fd = OK(open(top, O_PATH));
	long shown = strtol(link_text(text("%s/self", top)), NULL, 10);

	check_folder(text("%s/thread-self", top));
	check_folder(text("%s/self/task/%d", top, gettid()));
	check_folder(text("%s/%ld/net/../task/%d", top, shown, gettid()));
	expect_text(text_at(fd, text("%d/comm", gettid())), "worker\n", top);
	expect_text(link_text(text("%s/thread-self", top)), text("%ld/task/%d", shown, gettid()),
		    top);
	CHECK(strstr(text_at(AT_FDCWD, text("%s/self/status", top)), "Threads:\t2\n"), !=, NULL);
	EQ(strtol(text_at(fd, "self/stat"), NULL, 10), shown);
	EQ(count_entries(text("%s/self/fd", top)), count_entries("/proc/self/fd"));
	OK(close(fd));
	free(top);
}

/* No number that the program has not opened is there. */
static void check_numbers(void)
{
	struct stat status;

	OK(symlink("/proc/self/fd", "numbers"));
	for (int fd = 100; fd < 1100; fd++) {
		FAILS(access(text("numbers/%d", fd), F_OK), ENOENT);
		FAILS(lstat(text("numbers/%d", fd), &status), ENOENT);
		FAILS(open(text("numbers/%d", fd), O_PATH), ENOENT);
		FAILS(readlink(text("numbers/%d", fd), (char[8]){ 0 }, 8), ENOENT);
	}
}

static void check_refusals(void)
{
	const char *name = text("top/self/task/%d/comm", gettid());
	struct open_how how = { .resolve = RESOLVE_NO_SYMLINKS };

	FAILS(syscall(SYS_openat2, AT_FDCWD, name, &how, sizeof(how)), ELOOP);
	how.resolve = RESOLVE_IN_ROOT;
	FAILS(syscall(SYS_openat2, AT_FDCWD, name, &how, sizeof(how)), ENOENT);
	FAILS(open("mine", O_RDONLY | O_NOFOLLOW), ELOOP);
	OK(symlink("loop", "loop"));
	FAILS(open(text("loop/%d", gettid()), O_RDONLY), ELOOP);
	/* A file beyond the thread's directory is made once. */
	OK(close(OK(open(text("top/self/task/%d/cwd/new", gettid()), O_CREAT | O_EXCL, 0600))));
	OK(close(OK(open("mine/cwd/newer", O_CREAT | O_EXCL, 0600))));
}

static void *check_links(void *unused)
{
	OK(prctl(PR_SET_NAME, "worker"));
	OK(symlink("/proc", "top"));
	OK(symlink("top/thread-self", "mine"));
	check_top("top");
	check_top("/proc/self/root/proc");
	check_top("/dev/../proc");
	check_top(text("%s/proc", (char *)memset((char[200]){ 0 }, '/', 199)));
	check_folder("mine");
	check_numbers();
	check_refusals();
	OK(symlink(text("/proc/self/task/%d", gettid()), "named"));
	check_folder("named");
	return unused;
}

static void *check_mount(void *top)
{
	OK(prctl(PR_SET_NAME, "worker"));
	check_top(top);
	return NULL;
}

/* The new mount numbers this process otherwise than /proc, if it is the first of a namespace. */
static void use_second_mount(long unused __attribute__((unused)))
{
	if (!mount("proc", "second", "proc", 0, NULL))
		join(start(check_mount, (long)"second"));
}

static void with_second_mount(long flags)
{
	if (!unshare(CLONE_NEWNS | (int)flags) &&
	    !mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL))
		EQ(fails_apart("inside", use_second_mount, 0), 0);
}

int main(void)
{
	OK(chdir(home = mkdtemp(temp_name())));
	OK(mkdir("second", 0700));
	EQ(fails_apart("second mount", with_second_mount, 0), 0);
	EQ(fails_apart("mount of a namespace", with_second_mount, CLONE_NEWPID), 0);
	join(start(check_links, 0));
}
