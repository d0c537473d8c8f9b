/* A robust, priority-inheriting mutex in private memory is handed to its waiter, however many
 * shared mappings the process makes meanwhile. Stores map thousands of segment files. */
#include "check.h"
#include <sys/mman.h>

enum { SEGMENTS = 1500 };

static pthread_mutex_t *mutex;

static void *map(int kind)
{
	return (void *)CHECK(mmap(NULL, 4096, PROT_READ | PROT_WRITE, kind | MAP_ANONYMOUS, -1, 0),
			     !=, -1);
}

static void *wait_for_lock(void *unused)
{
	struct timespec until;
	OK(clock_gettime(CLOCK_REALTIME, &until));
	until.tv_sec += 3;
	EQ(pthread_mutex_timedlock(mutex, &until), 0);
	EQ(pthread_mutex_unlock(mutex), 0);
	return unused;
}

static void *hold_and_map(void *unused)
{
	pthread_mutexattr_t kind;
	for (int i = 0; i < SEGMENTS; i++)
		map(MAP_SHARED);
	mutex = map(MAP_PRIVATE);
	pthread_mutexattr_init(&kind);
	EQ(pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST), 0);
	EQ(pthread_mutexattr_setprotocol(&kind, PTHREAD_PRIO_INHERIT), 0);
	EQ(pthread_mutex_init(mutex, &kind), 0);
	EQ(pthread_mutex_lock(mutex), 0);
	pthread_t waiter = start(wait_for_lock, 0);
	sleep_ms(50);
	for (int i = 0; i < SEGMENTS; i++)
		map(MAP_SHARED);
	EQ(pthread_mutex_unlock(mutex), 0);
	join(waiter);
	return unused;
}

int main(void)
{
	join(start(hold_and_map, 0));
}
