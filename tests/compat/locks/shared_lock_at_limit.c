/* Every kind of robust or priority-inheriting mutex in shared memory keeps its meaning when the
 * user may start no more processes. */
#include "skip.h"
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum { ROUNDS = 30, WORKERS = 2 };
static struct shared {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	long count, turn;
} * page;
static sem_t go;
static int held[2], type;

static void *at_limit(void *work)
{
	OK(sem_wait(&go));
	((void (*)(void))work)();
	return NULL;
}

/* Returns a process that runs `work` on so many threads. */
static pid_t start_at_limit(void (*work)(void), int threads)
{
	pthread_t t[WORKERS];
	pid_t child = OK(fork());

	if (child)
		return child;
	become_ordinary_user();
	for (int i = 0; i < threads; i++)
		t[i] = start(at_limit, (long)work);
	OK(setrlimit(RLIMIT_NPROC, &(struct rlimit){ 0, 0 }));
	for (int i = 0; i < threads; i++)
		OK(sem_post(&go));
	for (int i = 0; i < threads; i++)
		join(t[i]);
	_exit(0);
}

static void count_up(void)
{
	for (int i = 0; i < ROUNDS; i++) {
		EQ(pthread_mutex_lock(&page->lock), 0);
		long seen = page->count;

		usleep(100);
		page->count = seen + 1;
		EQ(pthread_mutex_unlock(&page->lock), 0);
	}
}

static void take_turns(void)
{
	EQ(pthread_mutex_lock(&page->lock), 0);
	for (long side = page->count++, i = 0; i < ROUNDS; i++) {
		while (page->turn % 2 != side)
			EQ(pthread_cond_wait(&page->changed, &page->lock), 0);
		page->turn++;
		EQ(pthread_cond_broadcast(&page->changed), 0);
	}
	EQ(pthread_mutex_unlock(&page->lock), 0);
}

static void lock_twice(void)
{
	const struct timespec past = { 1, 0 }, invalid = { 0, -1 };

	EQ(pthread_mutex_unlock(&page->lock), EPERM);
	EQ(pthread_mutex_lock(&page->lock), 0);
	EQ(pthread_cond_timedwait(&page->changed, &page->lock, &invalid), EINVAL);
	EQ(pthread_cond_timedwait(&page->changed, &page->lock, &past), ETIMEDOUT);
	EQ(pthread_mutex_lock(&page->lock), type == PTHREAD_MUTEX_RECURSIVE ? 0 : EDEADLK);
	EQ(pthread_mutex_unlock(&page->lock), 0);
	EQ(pthread_mutex_unlock(&page->lock), type == PTHREAD_MUTEX_RECURSIVE ? 0 : EPERM);
}

static void find_it_busy(void)
{
	EQ(pthread_mutex_trylock(&page->lock), EBUSY);
	EQ(pthread_mutex_timedlock(&page->lock, &(struct timespec){ 1, 0 }), ETIMEDOUT);
}

static void leave_locked(void)
{
	EQ(pthread_mutex_lock(&page->lock), 0);
}

static void recover_and_hold(void)
{
	EQ(pthread_mutex_lock(&page->lock), EOWNERDEAD);
	EQ(pthread_mutex_consistent(&page->lock), 0);
	put(held[1], 'h');
	for (;;)
		pause();
}

static void give_up(void)
{
	EQ(pthread_mutex_lock(&page->lock), EOWNERDEAD);
	EQ(pthread_mutex_unlock(&page->lock), 0);
	EQ(pthread_mutex_lock(&page->lock), ENOTRECOVERABLE);
}

static void test_deaths(void)
{
	EQ(reap(start_at_limit(leave_locked, 1)), 0);
	pid_t child = start_at_limit(recover_and_hold, 1);

	get(held[0]);
	OK(kill(child, SIGKILL));
	EQ(reap(child), -SIGKILL);
	EQ(reap(start_at_limit(give_up, 1)), 0);
}

static void test(int protocol, int robustness)
{
	pthread_mutexattr_t attr;
	pthread_condattr_t shared;

	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setprotocol(&attr, protocol);
	pthread_mutexattr_setrobust(&attr, robustness);
	pthread_mutexattr_settype(&attr, type);
	pthread_condattr_init(&shared);
	page = mmap(NULL, sizeof *page, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	EQ(pthread_mutex_init(&page->lock, &attr), 0);
	EQ(pthread_cond_init(&page->changed, &shared), 0);
	EQ(reap(start_at_limit(take_turns, 2)), 0);
	EQ(page->turn, 2 * ROUNDS);
	page->count = 0;
	pid_t child = start_at_limit(count_up, WORKERS);

	count_up();
	EQ(reap(child), 0);
	EQ(page->count, (WORKERS + 1) * ROUNDS);
	EQ(reap(start_at_limit(lock_twice, 1)), 0);
	EQ(pthread_mutex_lock(&page->lock), 0);
	EQ(reap(start_at_limit(find_it_busy, 1)), 0);
	EQ(pthread_mutex_unlock(&page->lock), 0);
	if (robustness == PTHREAD_MUTEX_ROBUST)
		test_deaths();
}

int main(void)
{
	OK(pipe(held));
	OK(sem_init(&go, 0, 0));
	for (int i = 0; i < 2; i++) {
		type = i ? PTHREAD_MUTEX_RECURSIVE : PTHREAD_MUTEX_ERRORCHECK;
		test(PTHREAD_PRIO_INHERIT, PTHREAD_MUTEX_STALLED);
		test(PTHREAD_PRIO_INHERIT, PTHREAD_MUTEX_ROBUST);
		test(PTHREAD_PRIO_NONE, PTHREAD_MUTEX_ROBUST);
	}
}
