/* A stop ends the process's first epoll_wait, however soon after its thread has gone to sleep. */
#include "../io/files.h"
#include <sched.h>
#include <sys/epoll.h>

enum { ROUNDS = 40, PATIENCE_MS = 10000 };

static _Atomic pid_t waiter_id;

static void *wait_for_events(void *set)
{
	struct epoll_event event;

	waiter_id = gettid();
	FAILS(epoll_wait((int)(long)set, &event, 1, PATIENCE_MS), EINTR);
	return NULL;
}

static void stop_at_once(void)
{
	pthread_t waiter = start(wait_for_events, OK(epoll_create1(0)));
	char path[64];

	while (!waiter_id)
		sched_yield();
	snprintf(path, sizeof(path), "/proc/self/task/%d/stat", waiter_id);
	while (!strstr(text_at(AT_FDCWD, path), ") S "))
		sched_yield();
	OK(kill(getpid(), SIGSTOP));
	join(waiter);
}

int main(void)
{
	for (int round = 0, status; round < ROUNDS; round++) {
		pid_t child = OK(fork());

		if (!child) {
			stop_at_once();
			return 0;
		}
		EQ(waitpid(child, &status, WUNTRACED), child);
		OK(kill(child, SIGCONT));
		EQ(reap(child), 0);
	}
}
