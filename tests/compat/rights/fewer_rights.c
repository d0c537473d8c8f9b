/* A thread that has given up a right gets no help from another kernel thread, even in a call that
 * waits; its children lack the right too, and the other threads keep it. */
#include "filters.h"
#include <linux/landlock.h>
#include <sys/fsuid.h>
#include <sys/msg.h>
#include <sys/stat.h>

enum { NOBODY = 65534, OTHERS = 8 };
enum { BY_LANDLOCK, BY_FILE_USER, BY_USER };

static char *fifo;
static int queue;

static void enter_landlock(void)
{
	struct landlock_ruleset_attr handled = { .handled_access_fs =
							 LANDLOCK_ACCESS_FS_READ_FILE };
	long ruleset = syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);

	need(ruleset >= 0, "Landlock");
	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	OK(syscall(SYS_landlock_restrict_self, ruleset, 0));
}

static void *is_refused(void *way)
{
	FAILS(open(fifo, O_RDONLY), EACCES);
	FAILS(open("/proc/self/environ", O_RDONLY), EACCES);
	if ((long)way == BY_USER)
		FAILS(msgrcv(queue, &(long){ 0 }, 0, 0, 0), EACCES);
	return NULL;
}

static void *confined(void *way)
{
	if ((long)way == BY_LANDLOCK)
		enter_landlock();
	else if ((long)way == BY_FILE_USER)
		setfsuid(NOBODY);
	else
		OK(syscall(SYS_setresuid, NOBODY, NOBODY, NOBODY));
	join(start(is_refused, (long)way));
	return is_refused(way);
}

static void *is_let_in(void *arg)
{
	OK(close(OK(open(fifo, O_RDWR))));
	OK(msgsnd(queue, &(long){ 1 }, 0, 0));
	OK(msgrcv(queue, &(long){ 0 }, 0, 0, 0));
	return arg;
}

static void confine_one(long way)
{
	run_threads(OTHERS, is_let_in);
	join(start(confined, way));
	run_threads(OTHERS, is_let_in);
}

int main(void)
{
	need(!geteuid() && !unshare(CLONE_NEWIPC), "root");
	OK(asprintf(&fifo, "%s/fifo", mkdtemp(temp_name())));
	OK(mkfifo(fifo, 0600));
	queue = OK(msgget(IPC_PRIVATE, 0600));
	return fails_apart("user for files", confine_one, BY_FILE_USER) ||
	       fails_apart("user", confine_one, BY_USER) ||
	       fails_apart("Landlock", confine_one, BY_LANDLOCK);
}
