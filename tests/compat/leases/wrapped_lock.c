/* A library that wraps some of libc's mutex functions sees each of their calls, and a thread that
 * mixes them with the others stays the owner of its shared locks. Afterwards it needs no kernel
 * thread, even if the library takes such a lock too. */
#include "io/files.h"
#include "shared_lock.h"

extern __thread int wrapped_calls;
extern pthread_mutex_t *wrapper_lock;

enum { WORKERS = 60 };
static int done[2];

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

static void *lock_and_rest(void *mutex)
{
	EQ(pthread_mutex_lock(mutex), 0);
	EQ(pthread_mutex_unlock(mutex), 0);
	put(done[1], 'd');
	pause();
	return NULL;
}

int main(void)
{
	join(start(mix, 0));
	wrapper_lock = new_lock(ROBUST, PTHREAD_MUTEX_NORMAL);
	join(start(mix, 0));
	OK(pipe(done));
	for (int i = 0; i < WORKERS; i++) {
		start(lock_and_rest, (long)new_lock(ROBUST, PTHREAD_MUTEX_NORMAL));
		get(done[0]);
	}
	check_few_kernel_threads();
}
