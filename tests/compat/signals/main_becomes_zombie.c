/* A main thread that leaves first is a zombie to other processes, and the rest carry on. */
#include "../io/files.h"
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>

enum { WAITERS = 60, SET_FD = 200 };
static const int sent[] = { SIGUSR1, SIGURG, SIGPIPE, SIGPROF };
static int to_child[2], to_parent[2];
static atomic_int waiting;

static void report(int sig)
{
	put(to_parent[1], (char)sig);
}

static void *await_set(void *unused)
{
	waiting++;
	EQ(epoll_wait(SET_FD, &(struct epoll_event){ 0 }, 1, -1), 1);
	return unused;
}

/* weft learns from /proc what a duplicate is, and whether it can wait for that. */
static void check_waits_share_kernel_threads(void)
{
	int event = OK(eventfd(0, 0)), set = OK(epoll_create1(0));
	pthread_t threads[WAITERS];

	OK(epoll_ctl(set, EPOLL_CTL_ADD, event, &(struct epoll_event){ .events = EPOLLIN }));
	OK(dup2(set, SET_FD));
	for (int i = 0; i < WAITERS; i++)
		threads[i] = start(await_set, 0);
	while (waiting < WAITERS)
		sleep_ms(1);
	check_few_kernel_threads();
	OK(eventfd_write(event, 1));
	for (int i = 0; i < WAITERS; i++)
		join(threads[i]);
}

static void *outlive(void *main_thread)
{
	const sigset_t own = mask(SIG_BLOCK, SIGUSR2);
	struct signalfd_siginfo record;
	char target[64];

	EQ(join((pthread_t)main_thread), 7);
	get(to_child[0]);
	FAILS(readlink("/proc/self/exe", target, sizeof(target)), ENOENT);
	OK(readlink("/proc/thread-self/exe", target, sizeof(target)));
	OK(raise(SIGUSR2));
	EQ(read(OK(signalfd(-1, &own, 0)), &record, sizeof(record)), sizeof(record));
	check_waits_share_kernel_threads();
	OK(setgid(getgid()));
	exit(3);
}

static int is_zombie(pid_t pid)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/%d/status", pid);
	return strstr(text_at(AT_FDCWD, path), "State:\tZ") != NULL;
}

int main(void)
{
	OK(pipe(to_child));
	OK(pipe(to_parent));
	pid_t child = OK(fork());

	if (!child) {
		for (size_t i = 0; i < sizeof(sent) / sizeof(*sent); i++)
			on_signal(sent[i], report, SA_RESTART);
		start(outlive, (long)pthread_self());
		pthread_exit((void *)7);
	}
	while (!is_zombie(child))
		sleep_ms(1);
	EQ(waitpid(child, NULL, WNOHANG), 0);
	for (size_t i = 0; i < sizeof(sent) / sizeof(*sent); i++) {
		OK(kill(child, sent[i]));
		EQ(get(to_parent[0]), sent[i]);
	}
	put(to_child[1], 'g');
	EQ(reap(child), 3);
}
