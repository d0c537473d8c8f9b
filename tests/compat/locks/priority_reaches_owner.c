/* A waiter's priority reaches an owner that has none of its own, and goes down a chain of locks.
 * All run on one CPU. */
#include "skip.h"
#include <sched.h>
#include <semaphore.h>

/* Less than the 950 ms after which the kernel lets other policies have a turn. */
enum { MIDDLE = 2, HIGH, PATIENCE_MS = 700 };

static pthread_mutex_t outer, inner;
static sem_t ready, release, go;
static _Atomic int served;

static void run_at(int priority)
{
	need(!pthread_setschedparam(pthread_self(), SCHED_FIFO, &(struct sched_param){ priority }),
	     "a real-time policy");
}

static void *own(void *lock)
{
	EQ(pthread_mutex_lock(lock), 0);
	OK(sem_post(&ready));
	OK(sem_wait(&release));
	EQ(pthread_mutex_unlock(lock), 0);
	return NULL;
}

static void *link_locks(void *unused)
{
	EQ(pthread_mutex_lock(&outer), 0);
	OK(sem_post(&ready));
	EQ(pthread_mutex_lock(&inner), 0);
	EQ(pthread_mutex_unlock(&inner), 0);
	EQ(pthread_mutex_unlock(&outer), 0);
	return unused;
}

static void *hog(void *unused)
{
	run_at(MIDDLE);
	OK(sem_post(&ready));
	OK(sem_wait(&go));
	for (long began = now_ms(); !served;)
		CHECK(now_ms() - began, <, PATIENCE_MS);
	return unused;
}

static void *wait_for_lock(void *unused)
{
	run_at(HIGH);
	OK(sem_post(&go));
	OK(sem_post(&release));
	EQ(pthread_mutex_lock(&outer), 0);
	served = 1;
	EQ(pthread_mutex_unlock(&outer), 0);
	return unused;
}

static pthread_t start_ready(void *(*body)(void *), void *argument)
{
	pthread_t t = start(body, (long)argument);

	OK(sem_wait(&ready));
	return t;
}

static void check(int chained)
{
	pthread_t owner = start_ready(own, chained ? &inner : &outer);
	pthread_t link = chained ? start_ready(link_locks, NULL) : 0;
	pthread_t middle = start_ready(hog, NULL);

	join(start(wait_for_lock, 0));
	join(middle);
	join(owner);
	if (link)
		join(link);
	served = 0;
}

int main(void)
{
	pthread_mutexattr_t inheriting;
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	OK(sched_setaffinity(0, sizeof one, &one));
	pthread_mutexattr_init(&inheriting);
	pthread_mutexattr_setprotocol(&inheriting, PTHREAD_PRIO_INHERIT);
	pthread_mutex_init(&outer, &inheriting);
	pthread_mutex_init(&inner, &inheriting);
	sem_init(&ready, 0, 0), sem_init(&release, 0, 0), sem_init(&go, 0, 0);
	check(0);
	check(1);
}
