/* A thread's stack is as glibc asked for it, whatever the last thread there did to it. */
#include <gnu/libc-version.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "probe.h"

/* glibc keeps 40 MiB of stacks for itself, and unmaps the rest. */
enum { THREADS = 12, LARGE = 8192 * KIB };

static pthread_barrier_t everyone;
static pthread_key_t key;
static __thread int zero, seven = 7;

static void check_own_mapping(struct stack stack)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[512], *rest;
	int found = 0;

	while (fgets(line, sizeof(line), maps))
		if (strtoul(line, &rest, 16) == (unsigned long)stack.low)
			found += strstr(rest, " rw-p ") != NULL;
	fclose(maps);
	EQ(found, 1);
}

static void *inspect(void *unused)
{
	struct stack stack = stack_of(pthread_self());

	EQ(pthread_getspecific(key), NULL);
	EQ(zero++, 0);
	EQ(seven++, 7);
	EQ(pthread_setspecific(key, &key), 0);
	check_guard(stack);
	for (size_t page = 0; page < 8; page++)
		((volatile char *)stack.low)[page * PAGE] = 1;
	pthread_barrier_wait(&everyone);
	if (stack.guard && strverscmp(gnu_get_libc_version(), "2.42") < 0) /* then markers came */
		check_own_mapping(stack);
	pthread_barrier_wait(&everyone);
	return unused;
}

/* As the JVM does. */
static void *protect(void *unused)
{
	char *low = stack_of(pthread_self()).low;

	OK(mprotect(low + PAGE, PAGE, PROT_READ));
	EQ(mmap(low + 3L * PAGE, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
	   low + 3L * PAGE);
	pthread_barrier_wait(&everyone);
	return unused;
}

/* Stacks with and without a guard are of one size in all, and so take each other's places. */
static void run_round(size_t guard, void *(*body)(void *))
{
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		EQ(start_sized(&threads[i], LARGE + (guard ? 0 : PAGE), guard, body), 0);
	for (int i = 0; i < THREADS; i++)
		join(threads[i]);
	/* One that is larger than glibc's cache empties it. */
	EQ(start_sized(&threads[0], 8L * LARGE, PAGE, do_nothing), 0);
	join(threads[0]);
}

static void check_own_stack_mappings(void)
{
	const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK;
	char *closed = mmap(NULL, LARGE + PAGE, PROT_NONE, flags, -1, 0);
	char *open = mmap(NULL, LARGE, PROT_READ | PROT_WRITE, flags, -1, 0);

	EQ(is_readable(closed + LARGE), false);
	for (size_t i = 0; i < LARGE; i += sizeof(long))
		EQ(*(long *)(open + i), 0);
	OK(munmap(closed, LARGE + PAGE));
	OK(munmap(open, LARGE));
	EQ(is_readable(open), false);
}

static long page_faults(void)
{
	struct rusage usage;

	OK(getrusage(RUSAGE_SELF, &usage));
	return usage.ru_minflt;
}

/* A fresh stack takes two. */
static void check_weft_reuses(void)
{
	enum { ROUNDS = 100 };
	long before = page_faults();

	for (int round = 0; round < ROUNDS; round++)
		run_round(PAGE, do_nothing);
	CHECK(page_faults() - before, <, ROUNDS * THREADS / 2);
}

int main(void)
{
	const size_t guards[] = { PAGE, 0, 16L * PAGE };

	EQ(pthread_key_create(&key, NULL), 0);
	EQ(pthread_barrier_init(&everyone, NULL, THREADS), 0);
	for (size_t i = 0; i < sizeof(guards) / sizeof(guards[0]); i++) {
		run_round(guards[i], inspect);
		run_round(guards[i], inspect);
		run_round(guards[i], protect);
		run_round(guards[i], inspect);
		check_own_stack_mappings();
	}
	if (getenv("WEFT_REQUIRE") && !leases_are_forced())
		check_weft_reuses();
	pid_t child = OK(fork());

	run_round(PAGE, inspect);
	if (!child)
		_exit(0);
	EQ(reap(child), 0);
}
