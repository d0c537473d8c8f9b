/* A thread that has lost a shared lock to ENOTRECOVERABLE, in an unlock or a wait, needs its kernel
 * thread no longer. */
#include "io/files.h"
#include "shared_lock.h"

enum { WORKERS = 60 };
static int done[2];
static pthread_cond_t spoilt = PTHREAD_COND_INITIALIZER;

static void *keep(void *mutex)
{
	EQ(pthread_mutex_lock(mutex), 0);
	return NULL;
}

static void *spoil(void *mutex)
{
	join(start(keep, (long)mutex));
	EQ(pthread_mutex_lock(mutex), EOWNERDEAD);
	EQ(pthread_mutex_lock(mutex), 0);
	EQ(pthread_mutex_unlock(mutex), ENOTRECOVERABLE);
	EQ(pthread_mutex_unlock(mutex), 0);
	EQ(pthread_cond_broadcast(&spoilt), 0);
	put(done[1], 'd');
	pause();
	return NULL;
}

static void *wait_in_vain(void *unused)
{
	pthread_mutex_t *mutex = new_lock(ROBUST, PTHREAD_MUTEX_RECURSIVE);
	int result;

	EQ(pthread_mutex_lock(mutex), 0);
	start(spoil, (long)mutex);
	while (!(result = pthread_cond_wait(&spoilt, mutex)))
		continue;
	EQ(result, ENOTRECOVERABLE);
	put(done[1], 'd');
	pause();
	return unused;
}

int main(void)
{
	OK(pipe(done));
	for (int i = 0; i < WORKERS; i++) {
		start(wait_in_vain, 0);
		get(done[0]);
		get(done[0]);
	}
	check_few_kernel_threads();
}
