/* Recursive, error-checking and priority-inheriting mutexes belong to the thread that locked
 * them, and stay so while it sleeps with many others waiting. */
#include "check.h"

static pthread_mutex_t lock;
static int type, inside;

static void *stranger(void *arg)
{
	struct timespec past = { 1, 0 };
	EQ(pthread_mutex_trylock(&lock), EBUSY);
	EQ(pthread_mutex_timedlock(&lock, &past), ETIMEDOUT);
	EQ(pthread_mutex_unlock(&lock), EPERM);
	return arg;
}

static void *contender(void *arg)
{
	EQ(pthread_mutex_lock(&lock), 0);
	EQ(++inside, 1);
	sleep_ms(1);
	if (arg == NULL)
		join(start(stranger, 0));
	EQ(pthread_mutex_lock(&lock), type == PTHREAD_MUTEX_RECURSIVE ? 0 : EDEADLK);
	if (type == PTHREAD_MUTEX_RECURSIVE)
		EQ(pthread_mutex_unlock(&lock), 0);
	EQ(--inside, 0);
	EQ(pthread_mutex_unlock(&lock), 0);
	return arg;
}

int main(void)
{
	for (int i = 0; i < 4; i++) {
		pthread_mutexattr_t attr;
		pthread_mutexattr_init(&attr);
		type = i & 1 ? PTHREAD_MUTEX_RECURSIVE : PTHREAD_MUTEX_ERRORCHECK;
		pthread_mutexattr_settype(&attr, type);
		pthread_mutexattr_setprotocol(&attr,
					      i & 2 ? PTHREAD_PRIO_INHERIT : PTHREAD_PRIO_NONE);
		EQ(pthread_mutex_init(&lock, &attr), 0);
		run_threads(cpus() + 12, contender);
		EQ(pthread_mutex_destroy(&lock), 0);
	}
}
