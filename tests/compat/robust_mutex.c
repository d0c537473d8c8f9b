/* When the thread holding a robust mutex ends, or its whole process is killed, the next
 * locker gets EOWNERDEAD and can make the mutex usable again. */
#include "check.h"
#include <sys/mman.h>

static pthread_mutex_t *lock;
static int held[2];

static void *holder(void *forever)
{
	EQ(pthread_mutex_lock(lock), 0);
	put(held[1], 'h');
	sleep_ms(30);
	if (forever)
		raise(SIGKILL);
	return NULL;
}

static void *heir(void *arg)
{
	get(held[0]);
	EQ(pthread_mutex_lock(lock), EOWNERDEAD);
	EQ(pthread_mutex_consistent(lock), 0);
	EQ(pthread_mutex_unlock(lock), 0);
	EQ(pthread_mutex_trylock(lock), 0);
	EQ(pthread_mutex_unlock(lock), 0);
	return arg;
}

int main(void)
{
	pthread_mutexattr_t attr;
	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
	pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	lock = mmap(NULL, sizeof *lock, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	EQ(pthread_mutex_init(lock, &attr), 0);
	OK(pipe(held));

	pthread_t t = start(holder, 0);
	join(start(heir, 0));
	join(t);

	pid_t child = OK(fork());
	if (child == 0)
		_exit(join(start(holder, 1)));
	join(start(heir, 0));
	EQ(reap(child), -SIGKILL);
}
