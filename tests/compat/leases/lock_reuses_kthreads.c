/* Threads that take a shared lock now and then do not start a kernel thread for each time. */
#include "shared_lock.h"

enum { WORKERS = 4, REQUESTS = 50, WAITS_BETWEEN = 12 };
static pthread_mutex_t *mutex;
static int owners[WORKERS * REQUESTS], owner_count;

static void note_owner(int owner)
{
	for (int i = 0; i < owner_count; i++)
		if (owners[i] == owner)
			return;
	owners[owner_count++] = owner;
}

static void *serve(void *unused)
{
	for (int request = 0; request < REQUESTS; request++) {
		EQ(pthread_mutex_lock(mutex), 0);
		note_owner(mutex->__data.__owner);
		EQ(pthread_mutex_unlock(mutex), 0);
		for (int i = 0; i < WAITS_BETWEEN; i++)
			usleep(100);
	}
	return unused;
}

int main(void)
{
	mutex = new_lock(ROBUST, PTHREAD_MUTEX_NORMAL);
	run_threads(WORKERS, serve);
	CHECK(owner_count, <=, WORKERS * REQUESTS / 4);
}
