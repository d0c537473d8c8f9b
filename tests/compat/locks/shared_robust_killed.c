/* A robust mutex in shared memory is marked at once when the process of the thread that holds it is
 * killed. LMDB, Samba's tdb and iceoryx recover from a dead writer that way. */
#include "check.h"
#include <sys/mman.h>

static pthread_mutex_t *lock;
static int held[2];

static void *victim(void *arg)
{
	EQ(pthread_mutex_lock(lock), 0);
	put(held[1], 'h');
	for (;;)
		pause();
	return arg;
}

static void *heir(void *arg)
{
	EQ(pthread_mutex_trylock(lock), EOWNERDEAD);
	return arg;
}

int main(void)
{
	pthread_mutexattr_t attr;
	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
	lock = mmap(NULL, sizeof *lock, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (pthread_mutex_init(lock, &attr))
		return puts("no shared robust mutexes"), 77;
	OK(pipe(held));

	pid_t child = OK(fork());
	if (child == 0)
		_exit(join(start(victim, 0)));
	get(held[0]);
	OK(kill(child, SIGKILL));
	EQ(reap(child), -SIGKILL);
	join(start(heir, 0));
}
