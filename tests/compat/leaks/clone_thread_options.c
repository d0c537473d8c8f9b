/* The rare options of a thread's clone work, and wrong arguments fail, as on Linux. */
#include <linux/sched.h>
#include <poll.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#include "usage.h"

#define THREAD (CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD)

static _Alignas(16) char stacks[3][SMALL_STACK];
static atomic_int finished;
static char namespace[64];
static int ends[2];

static int finish_late(void *unused)
{
	syscall(SYS_nanosleep, &(struct timespec){ .tv_nsec = 20000000 }, NULL);
	finished = 1;
	return unused != NULL;
}

static int await_byte(void *unused)
{
	char byte;

	syscall(SYS_read, ends[0], &byte, 1);
	return unused != NULL;
}

static int note_namespace(void *unused)
{
	syscall(SYS_readlink, "/proc/thread-self/ns/uts", namespace, sizeof(namespace) - 1);
	return unused != NULL;
}

static void check_pidfd(void)
{
	struct pollfd ended = { .fd = -1, .events = POLLIN };

	OK(pipe(ends));
	if (clone(await_byte, stacks[1] + SMALL_STACK, THREAD | CLONE_PIDFD, NULL, &ended.fd) < 0) {
		EQ(errno, EINVAL); /* before Linux 6.9 */
		FAILS(syscall(SYS_pidfd_open, getpid(), O_EXCL), EINVAL);
		return;
	}
	EQ(ended.fd, ends[1] + 1);
	EQ(fcntl(ended.fd, F_GETFD), FD_CLOEXEC);
	EQ(poll(&ended, 1, 0), 0);
	put(ends[1], 0);
	EQ(poll(&ended, 1, -1), 1);
}

static void check_namespace(void)
{
	const int flags = THREAD | CLONE_VFORK | CLONE_NEWUTS;
	char own[sizeof(namespace)] = "";

	if (clone(note_namespace, stacks[2] + SMALL_STACK, flags, NULL) < 0) {
		EQ(errno, EPERM);
		return;
	}
	OK(readlink("/proc/thread-self/ns/uts", own, sizeof(own) - 1));
	EQ(strncmp(namespace, "uts:", 4), 0);
	CHECK(strcmp(namespace, own), !=, 0);
}

static void refused(struct clone_args args, size_t size, int error)
{
	static struct {
		struct clone_args known;
		char newer[2 * PAGE];
	} given = { .newer = { [1000] = 1 } };

	given.known = args;
	given.known.flags |= THREAD;
	FAILS(syscall(SYS_clone3, &given, size), error);
}

static void check_refusals(void)
{
	const size_t size = sizeof(struct clone_args);

	if (syscall(SYS_clone3, NULL, 0) && errno == ENOSYS)
		return;
	refused((struct clone_args){ 0 }, 8, EINVAL);
	refused((struct clone_args){ 0 }, 2000, E2BIG);
	refused((struct clone_args){ 0 }, PAGE + 8, E2BIG);
	refused((struct clone_args){ .exit_signal = SIGCHLD }, size, EINVAL);
	refused((struct clone_args){ .flags = SIGCHLD }, size, EINVAL);
	refused((struct clone_args){ .flags = CLONE_DETACHED }, size, EINVAL);
	refused((struct clone_args){ .flags = CLONE_NEWNS }, size, EINVAL);
	refused((struct clone_args){ .flags = CLONE_NEWPID }, size, EINVAL);
	refused((struct clone_args){ .stack = (unsigned long)stacks }, size, EINVAL);
	refused((struct clone_args){ .stack_size = PAGE }, size, EINVAL);
	refused((struct clone_args){ .set_tid_size = 1 }, size, EINVAL);
}

int main(void)
{
	join(start(do_nothing, 0));
	OK(clone(finish_late, stacks[0] + SMALL_STACK, THREAD | CLONE_VFORK, NULL));
	EQ(finished, 1);
	check_pidfd();
	check_namespace();
	check_refusals();
}
