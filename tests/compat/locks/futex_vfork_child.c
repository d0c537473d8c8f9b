/* A child that shares the address space shares the private futexes: it wakes threads and is woken
 * by them. A vfork child that calls malloc relies on that, as does LeakSanitizer's tracer. */
#include "check.h"
#include <sched.h>
#include <semaphore.h>

static sem_t to_thread, to_child;
static char child_stack[1 << 18] __attribute__((aligned(16)));

/* A waiter that is not woken times out, although the count has been raised. */
static int was_woken(sem_t *semaphore)
{
	struct timespec limit;
	OK(clock_gettime(CLOCK_MONOTONIC, &limit));
	limit.tv_sec += 2;
	return sem_clockwait(semaphore, CLOCK_MONOTONIC, &limit) == 0;
}

static int posting_child(void *arg)
{
	return sleep_ms(50), sem_post(arg);
}
static int waiting_child(void *arg)
{
	return !was_woken(arg);
}
static void *posting_thread(void *arg)
{
	return sleep_ms(50), sem_post(&to_child), arg;
}
static void *waiting_thread(void *arg)
{
	return was_woken(arg) ? arg : NULL;
}

static int run_child(int (*fn)(void *), sem_t *semaphore)
{
	int flags = CLONE_VM | CLONE_VFORK | SIGCHLD;
	return reap(OK(clone(fn, child_stack + sizeof child_stack, flags, semaphore)));
}

int main(void)
{
	OK(sem_init(&to_thread, 0, 0));
	OK(sem_init(&to_child, 0, 0));
	pthread_t t = start(waiting_thread, (long)&to_thread);
	EQ(run_child(posting_child, &to_thread), 0);
	int thread_woken = join(t) != 0;

	t = start(posting_thread, 0);
	int child_woken = run_child(waiting_child, &to_child) == 0;
	join(t);
	if (!thread_woken || !child_woken)
		dprintf(2, "thread woken %d, child woken %d\n", thread_woken, child_woken);
	EQ(thread_woken, 1);
	EQ(child_woken, 1);
}
