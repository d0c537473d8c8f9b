/* Locks that a program builds on priority-inheriting futexes: they exclude in shared memory, pass
 * to a waiter when their owner ends, and report a cycle. */
#include "check.h"
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum { ROUNDS = 50, THREADS = 3 };
static struct shared {
	atomic_uint word;
	long count;
} * page;
static atomic_uint words[THREADS];
static pthread_barrier_t all_hold;

static int take(atomic_uint *word, int flags)
{
	unsigned unowned = 0;

	if (atomic_compare_exchange_strong(word, &unowned, gettid()))
		return 0;
	return syscall(SYS_futex, word, FUTEX_LOCK_PI | flags, 0, NULL) ? errno : 0;
}

static void give(atomic_uint *word, int flags)
{
	unsigned own = gettid();

	if (!atomic_compare_exchange_strong(word, &own, 0))
		OK(syscall(SYS_futex, word, FUTEX_UNLOCK_PI | flags));
}

static void *count_up(void *unused)
{
	for (int i = 0; i < ROUNDS; i++) {
		EQ(take(&page->word, 0), 0);
		long seen = page->count;

		usleep(50);
		page->count = seen + 1;
		give(&page->word, 0);
	}
	return unused;
}

static void *inherit(void *unused)
{
	EQ(take(&words[0], FUTEX_PRIVATE_FLAG), 0);
	EQ(words[0] & ~FUTEX_WAITERS, FUTEX_OWNER_DIED | gettid());
	return unused;
}

static void *bequeath(void *heirs)
{
	EQ(take(&words[0], FUTEX_PRIVATE_FLAG), 0);
	*(pthread_t *)heirs = start(inherit, 0);
	while (!(words[0] & FUTEX_WAITERS))
		sleep_ms(1);
	return heirs;
}

static void *close_cycle(void *index)
{
	atomic_uint *own = &words[(long)index], *next = &words[((long)index + 1) % THREADS];

	EQ(take(own, FUTEX_PRIVATE_FLAG), 0);
	pthread_barrier_wait(&all_hold);
	long error = take(next, FUTEX_PRIVATE_FLAG);

	if (error)
		EQ(error, EDEADLK);
	else
		give(next, FUTEX_PRIVATE_FLAG);
	give(own, FUTEX_PRIVATE_FLAG);
	return (void *)(long)!!error;
}

int main(void)
{
	pthread_t t[THREADS];
	long refused = 0;

	page = mmap(NULL, sizeof *page, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t child = OK(fork());

	run_threads(THREADS, count_up);
	if (child == 0)
		_exit(0);
	EQ(reap(child), 0);
	EQ(page->count, 2 * THREADS * ROUNDS);

	join(start(bequeath, (long)t));
	join(t[0]);

	words[0] = 0;
	EQ(pthread_barrier_init(&all_hold, NULL, THREADS), 0);
	for (int i = 0; i < THREADS; i++)
		t[i] = start(close_cycle, i);
	for (int i = 0; i < THREADS; i++)
		refused += join(t[i]);
	CHECK(refused, >, 0);
}
