/* A small program with a few small-stacked threads fits in the usual 8 MB limit of locked memory.
 * Key agents and audio clients call mlockall as an ordinary user, to stay out of swap. */
#include "skip.h"
#include <sys/mman.h>
#include <sys/resource.h>

enum { THREADS = 4, STACK = 64 * 1024, LIMIT = 8 << 20, PAGE = 4096 };

static void *idle(void *arg)
{
	for (;;)
		pause();
	return arg;
}

static void start_threads(void)
{
	pthread_attr_t small;
	pthread_t t;

	pthread_attr_init(&small);
	EQ(pthread_attr_setstacksize(&small, STACK), 0);
	for (int i = 0; i < THREADS; i++)
		EQ(pthread_create(&t, &small, idle, NULL), 0);
}

static char *map(size_t size)
{
	return (char *)CHECK(
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), !=,
		MAP_FAILED);
}

static void expect_locked(char *page)
{
	unsigned char resident = 0;

	FAILS(madvise(page, PAGE, MADV_DONTNEED), EINVAL);
	OK(mincore(page, PAGE, &resident));
	EQ(resident & 1, 1);
}

static void lock_first(long unused __attribute__((unused)))
{
	OK(mlockall(MCL_CURRENT | MCL_FUTURE));
	start_threads();
	expect_locked(map(LIMIT / 2));
}

static void lock_without_threads(long flags)
{
	char *before = map(flags & MCL_FUTURE ? PAGE : LIMIT / 2);

	OK(mlockall(flags));
	expect_locked(flags & MCL_FUTURE ? map(LIMIT / 3) : before);
}

int main(void)
{
	need(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ LIMIT, LIMIT }) == 0,
	     "8 MB of locked memory");
	become_ordinary_user();
	EQ(fails_apart("before the threads", lock_first, 0), 0);
	EQ(fails_apart("with no thread", lock_without_threads, MCL_CURRENT), 0);
	EQ(fails_apart("before growing", lock_without_threads, MCL_CURRENT | MCL_FUTURE), 0);
	start_threads();
	OK(mlockall(MCL_CURRENT));
	char *more = map(LIMIT / 2);

	OK(mlockall(MCL_CURRENT));
	expect_locked(more + LIMIT / 2 - PAGE);
	map(LIMIT / 2);
	FAILS(mlockall(MCL_CURRENT), ENOMEM);
}
