/* A thread that has recovered a recursive robust mutex from a dead process can unlock it, and the
 * next thread then gets it. Boost.Interprocess's recursive mutex is of this kind. */
#include "skip.h"
#include <sys/mman.h>

static pthread_mutex_t *lock;

static void *recover(void *arg)
{
	EQ(pthread_mutex_lock(lock), EOWNERDEAD);
	EQ(pthread_mutex_consistent(lock), 0);
	EQ(pthread_mutex_unlock(lock), 0);
	return arg;
}

int main(void)
{
	pthread_mutexattr_t attr;
	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
	pthread_mutexattr_settype(&attr, PTHREAD_MUTEX_RECURSIVE);
	lock = mmap(NULL, sizeof *lock, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	need(pthread_mutex_init(lock, &attr) == 0, "shared robust mutexes");

	pid_t child = OK(fork());
	if (child == 0)
		_exit(pthread_mutex_lock(lock));
	EQ(reap(child), 0);
	join(start(recover, 0));
	EQ(pthread_mutex_trylock(lock), 0);
}
