/* A thread ends with a robust shared mutex in a process that may start no more tasks, and that
 * lives on. A waiter in another threaded process learns of the death. */
#include "skip.h"
#include <sys/mman.h>
#include <sys/resource.h>

static pthread_mutex_t *lock;
static int go[2], held[2], done[2];

static void *leave_locked(void *arg)
{
	get(go[0]);
	EQ(pthread_mutex_lock(lock), 0);
	put(held[1], 'h');
	sleep_ms(100);
	return arg;
}

static void *await_death(void *arg)
{
	struct timespec until;

	get(held[0]);
	OK(clock_gettime(CLOCK_REALTIME, &until));
	until.tv_sec += 10;
	int result = pthread_mutex_timedlock(lock, &until);

	put(done[1], 'd');
	EQ(result, EOWNERDEAD);
	return arg;
}

static void test(int protocol)
{
	pthread_mutexattr_t attr;

	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
	pthread_mutexattr_setprotocol(&attr, protocol);
	lock = mmap(NULL, sizeof *lock, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	EQ(pthread_mutex_init(lock, &attr), 0);
	pid_t child = OK(fork());

	if (child == 0) {
		pthread_t owner = start(leave_locked, 0);

		OK(setrlimit(RLIMIT_NPROC, &(struct rlimit){ 0, 0 }));
		put(go[1], 'g');
		join(owner);
		get(done[0]);
		_exit(0);
	}
	join(start(await_death, 0));
	EQ(reap(child), 0);
}

int main(void)
{
	become_ordinary_user();
	OK(pipe(go));
	OK(pipe(held));
	OK(pipe(done));
	test(PTHREAD_PRIO_INHERIT);
	test(PTHREAD_PRIO_NONE);
}
