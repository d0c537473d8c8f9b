/* Threads of one PID namespace are never taken for each other by a shared recursive mutex, in
 * whichever network namespaces they are. Services with PrivateNetwork=yes, and containers that
 * share the host's PIDs and /dev/shm, keep such locks in shared memory. */
#include "skip.h"
#include <linux/sched.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/syscall.h>

/* The two groups' process ids differ by every amount up to 10,000. */
enum { GROUP = 100, FIRST_PID = 10000 };
static pthread_mutex_t *locks;
static int held[2];

static void *hold(void *which)
{
	EQ(pthread_mutex_lock(&locks[(long)which]), 0);
	put(held[1], 'h');
	for (;;)
		pause();
}

static void *try_all(void *arg)
{
	for (int i = 0; i < GROUP; i++)
		EQ(pthread_mutex_trylock(&locks[i]), EBUSY);
	return arg;
}

static pid_t process_with_id(pid_t id, void *(*fn)(void *), long arg)
{
	struct clone_args args = { .exit_signal = SIGCHLD,
				   .set_tid = (long)&id,
				   .set_tid_size = 1 };
	pid_t child = syscall(SYS_clone3, &args, sizeof args);
	need(child >= 0, "clone3 with a chosen process id");
	if (child == 0)
		_exit(join(start(fn, arg)));
	return child;
}

/* This is the first process of its namespace, so the holders end with it. */
static void contend(long unused)
{
	need(!mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) &&
		     !mount("proc", "/proc", "proc", 0, NULL),
	     "a private /proc");
	for (int i = 0; i < GROUP; i++)
		process_with_id(FIRST_PID + i, hold, i), get(held[0]);
	OK(unshare(CLONE_NEWNET));
	for (int i = 1; i <= GROUP; i++)
		EQ(reap(process_with_id(FIRST_PID + i * GROUP, try_all, unused)), 0);
}

int main(void)
{
	const int spaces = CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET;
	need(!unshare(spaces) || !unshare(CLONE_NEWUSER | spaces), "private namespaces");
	pthread_mutexattr_t attr;
	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_settype(&attr, PTHREAD_MUTEX_RECURSIVE);
	locks = mmap(NULL, GROUP * sizeof *locks, PROT_READ | PROT_WRITE,
		     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	for (int i = 0; i < GROUP; i++)
		EQ(pthread_mutex_init(&locks[i], &attr), 0);
	OK(pipe(held));
	return fails_apart("contenders", contend, 0);
}
