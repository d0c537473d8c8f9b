/* The owner of a priority-inheriting mutex runs at its waiter's priority, so a busy thread of
 * middle priority cannot hold the waiter up. Audio servers and control loops choose such mutexes
 * for that. */
#include "skip.h"
#include <sched.h>
#include <semaphore.h>

enum { LOW = 1, MIDDLE, HIGH, LONGEST_MS = 400 };
static pthread_mutex_t lock;
static sem_t held, release, go;
static _Atomic int served;

static void run_at(int priority)
{
	need(!pthread_setschedparam(pthread_self(), SCHED_FIFO, &(struct sched_param){ priority }),
	     "a real-time policy");
}

static void *owner(void *arg)
{
	run_at(LOW);
	EQ(pthread_mutex_lock(&lock), 0);
	OK(sem_post(&held));
	OK(sem_wait(&release));
	EQ(pthread_mutex_unlock(&lock), 0);
	return arg;
}

static void *busy(void *arg)
{
	run_at(MIDDLE);
	OK(sem_post(&held));
	OK(sem_wait(&go));
	for (long began = now_ms(); !served && now_ms() - began < LONGEST_MS;) {
	}
	return served ? arg : (void *)1;
}

int main(void)
{
	cpu_set_t one;
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	OK(sched_setaffinity(0, sizeof one, &one));
	pthread_mutexattr_t attr;
	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setprotocol(&attr, PTHREAD_PRIO_INHERIT);
	EQ(pthread_mutex_init(&lock, &attr), 0);
	sem_init(&held, 0, 0), sem_init(&release, 0, 0), sem_init(&go, 0, 0);

	pthread_t low = start(owner, 0), middle = start(busy, 0);
	OK(sem_wait(&held)), OK(sem_wait(&held));
	run_at(HIGH);
	OK(sem_post(&go)), OK(sem_post(&release));
	EQ(pthread_mutex_lock(&lock), 0);
	served = 1;
	long held_up = join(middle);
	join(low);
	EQ(held_up, 0);
}
