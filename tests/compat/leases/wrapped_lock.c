/* A library that wraps some of libc's mutex functions sees each of their calls, and a thread that
 * mixes them with the others stays the owner of its shared locks. */
#include "shared_lock.h"

extern __thread int wrapped_calls;

static void *mix(void *unused)
{
	pthread_mutex_t *outer = new_lock(ROBUST, PTHREAD_MUTEX_NORMAL);
	pthread_mutex_t *inner = new_lock(ROBUST, PTHREAD_MUTEX_NORMAL);

	EQ(pthread_mutex_trylock(outer), 0);
	EQ(pthread_mutex_trylock(inner), 0);
	EQ(pthread_mutex_unlock(inner), 0);
	for (int i = 0; i < 30; i++)
		usleep(500);
	EQ(pthread_mutex_lock(inner), 0);
	EQ(pthread_mutex_unlock(outer), 0);
	EQ(pthread_mutex_unlock(inner), 0);
	EQ(wrapped_calls, 4);
	return unused;
}

int main(void)
{
	join(start(mix, 0));
}
