/* A recursive mutex shared between processes has one owner: the first thread of one process is
 * never mistaken for the first thread of another. */
#include "check.h"
#include <sys/mman.h>

static pthread_mutex_t *lock;
static int held[2], tried[2];

static void *holder(void *arg)
{
	EQ(pthread_mutex_lock(lock), 0);
	put(held[1], 'h');
	get(tried[0]);
	EQ(pthread_mutex_unlock(lock), 0);
	return arg;
}

static void *rival(void *arg)
{
	get(held[0]);
	int result = pthread_mutex_trylock(lock);
	put(tried[1], 't');
	EQ(result, EBUSY);
	return arg;
}

int main(void)
{
	pthread_mutexattr_t attr;
	pthread_mutexattr_init(&attr);
	pthread_mutexattr_settype(&attr, PTHREAD_MUTEX_RECURSIVE);
	pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	lock = mmap(NULL, sizeof *lock, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	EQ(pthread_mutex_init(lock, &attr), 0);
	OK(pipe(held));
	OK(pipe(tried));

	pid_t child = OK(fork());
	if (child == 0)
		_exit(join(start(rival, 0)));
	join(start(holder, 0));
	EQ(reap(child), 0);
}
