/* Robust and priority-inheriting mutexes in shared memory exclude a process that has no threads,
 * work with condition variables, and pass on when their owner ends. Taking one disturbs no private
 * lock that the thread holds, nor its id. */
#include "check.h"
#include <sys/mman.h>

enum { ROUNDS = 200, THREADS = 3 };
static struct shared {
	pthread_mutex_t lock;
	pthread_cond_t never;
	long count;
} * page;
static int held[2];

static void count_up(void)
{
	for (int i = 0; i < ROUNDS; i++) {
		EQ(pthread_mutex_lock(&page->lock), 0);
		long seen = page->count;

		if (i % 50 == 0)
			sleep_ms(1);
		page->count = seen + 1;
		EQ(pthread_mutex_unlock(&page->lock), 0);
	}
}

static void *counter(void *arg)
{
	pthread_mutex_t own = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
	pid_t id = gettid();

	EQ(pthread_mutex_lock(&own), 0);
	count_up();
	EQ(pthread_mutex_unlock(&own), 0);
	EQ(gettid(), id);
	return arg;
}

static void unlock(void *lock)
{
	EQ(pthread_mutex_unlock(lock), 0);
}

static void *waiter(void *arg)
{
	EQ(pthread_mutex_lock(&page->lock), 0);
	pthread_cleanup_push(unlock, &page->lock);
	put(held[1], 'w');
	for (;;)
		pthread_cond_wait(&page->never, &page->lock);
	pthread_cleanup_pop(0);
	return arg;
}

static void *quitter(void *arg)
{
	EQ(pthread_mutex_lock(&page->lock), 0);
	put(held[1], 'q');
	sleep_ms(10);
	return arg;
}

static void *heir(void *arg)
{
	get(held[0]);
	EQ(pthread_mutex_lock(&page->lock), EOWNERDEAD);
	EQ(pthread_mutex_consistent(&page->lock), 0);
	EQ(pthread_mutex_unlock(&page->lock), 0);
	return arg;
}

static void ignore(int sig __attribute__((unused)))
{
}

static void *contender(void *arg)
{
	EQ(pthread_mutex_lock(&page->lock), 0);
	EQ(page->count, 0);
	EQ(pthread_mutex_unlock(&page->lock), 0);
	return arg;
}

/* A handler without SA_RESTART does not end the wait for a lock. */
static void interrupt_contender(void)
{
	EQ(pthread_mutex_lock(&page->lock), 0);
	pthread_t t = start(contender, 0);

	for (int i = 0; i < 10; i++) {
		sleep_ms(2);
		EQ(pthread_kill(t, SIGUSR1), 0);
	}
	page->count = 0;
	EQ(pthread_mutex_unlock(&page->lock), 0);
	join(t);
}

static void test(int protocol, int robustness)
{
	pthread_mutexattr_t attr;

	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setprotocol(&attr, protocol);
	pthread_mutexattr_setrobust(&attr, robustness);
	page = mmap(NULL, sizeof *page, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	EQ(pthread_mutex_init(&page->lock, &attr), 0);
	pid_t child = OK(fork());

	if (child == 0) {
		count_up();
		_exit(0);
	}
	run_threads(THREADS, counter);
	EQ(reap(child), 0);
	EQ(page->count, (THREADS + 1) * ROUNDS);
	interrupt_contender();

	pthread_t t = start(waiter, 0);

	get(held[0]);
	sleep_ms(5);
	EQ(pthread_cancel(t), 0);
	EQ(join(t), PTHREAD_CANCELED);
	if (robustness == PTHREAD_MUTEX_ROBUST) {
		t = start(quitter, 0);
		join(start(heir, 0));
		join(t);
	}
}

int main(void)
{
	OK(pipe(held));
	on_signal(SIGUSR1, ignore, 0);
	test(PTHREAD_PRIO_INHERIT, PTHREAD_MUTEX_STALLED);
	test(PTHREAD_PRIO_INHERIT, PTHREAD_MUTEX_ROBUST);
	test(PTHREAD_PRIO_NONE, PTHREAD_MUTEX_ROBUST);
}
