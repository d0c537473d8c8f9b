/* A thread that takes a shared lock for each request does not get a new kernel thread each time,
 * however long it is in the lock, and although it waits several times between. */
#include "shared_lock.h"

/* More workers than get kernel threads for waking alone. */
enum { WORKERS = 48, LONG_HOLD_MS = 110, WAITS_BETWEEN = 6 };

static int count_owners(int requests, int hold_ms)
{
	pthread_mutex_t *mutex = new_lock(ROBUST, PTHREAD_MUTEX_NORMAL);
	int owners = 0;

	for (int last = 0; requests--;) {
		EQ(pthread_mutex_lock(mutex), 0);
		owners += mutex->__data.__owner != last;
		last = mutex->__data.__owner;
		sleep_ms(hold_ms);
		EQ(pthread_mutex_unlock(mutex), 0);
		for (int i = 0; i < WAITS_BETWEEN; i++)
			usleep(100);
	}
	return owners;
}

/* A busy machine may turn a gap into a pause, and that does end a lease. */
static void *serve(void *unused)
{
	CHECK(count_owners(14, LONG_HOLD_MS), <=, 10);
	CHECK(count_owners(100, 2), <=, 10);
	return unused;
}

int main(void)
{
	pthread_t workers[WORKERS];

	for (int i = 0; i < WORKERS; i++)
		workers[i] = start(serve, 0);
	for (int i = 0; i < WORKERS; i++)
		join(workers[i]);
}
