/* More threads than the kernel would allow. For weft only.
 *   crowd size THREADS STACK_KIB BYTES  each costs at most BYTES, which come back afterwards
 *   crowd limit FEWEST MOST             creation fails with EAGAIN, and the program carries on
 *   crowd mappings                      likewise with few mappings left; 77 if there are millions
 *   crowd steady                        threads come and go without page faults
 *   crowd deep                          a reused stack does not keep its last thread's depth */
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "probe.h"

enum { DEFAULT_STACK = 8192 * KIB, PATIENCE_MS = 60000, MOST_THREADS = 1 << 20 };

static pthread_t threads[MOST_THREADS];
static sem_t arrived, released;

static void *wait_in_crowd(void *unused)
{
	OK(sem_post(&arrived));
	OK(sem_wait(&released));
	return unused;
}

/* Returns how many it could make. */
static long gather(long count, size_t stack, void *(*body)(void *))
{
	long made = 0;
	int error = 0;

	while (made < count && !(error = start_sized(&threads[made], stack, PAGE, body)))
		made++;
	EQ(error, made < count ? EAGAIN : 0);
	for (long i = 0; i < made; i++)
		OK(sem_wait(&arrived));
	return made;
}

static void disperse(long count)
{
	for (long i = 0; i < count; i++)
		OK(sem_post(&released));
	for (long i = 0; i < count; i++)
		join(threads[i]);
}

static void await_footprint(long most)
{
	for (long deadline = now_ms() + PATIENCE_MS; footprint() > most && now_ms() < deadline;)
		sleep_ms(100);
	CHECK(footprint(), <=, most);
}

static void check_size(long count, size_t stack, long most_bytes)
{
	memset(threads, 1, count * sizeof(threads[0]));
	long before = footprint();

	EQ(gather(count, stack, wait_in_crowd), count);
	long each = (footprint() - before) / CHECK(count, >, 0);

	printf("%ld threads, %ld bytes each\n", count, each);
	CHECK(each, <=, most_bytes);
	for (long i = 0; i < count; i += 7) {
		CHECK(stack_of(threads[i]).size, >=, stack);
		check_guard(stack_of(threads[i]));
	}
	disperse(count);
	long ended = now_ms();

	/* glibc keeps 40 MiB of stacks, and malloc some of what it had for each thread. */
	await_footprint(before + count * each / 10 + 6000L * KIB);
	printf("%ld KiB left after %ld ms\n", (footprint() - before) / KIB, now_ms() - ended);
}

static void check_limit(long fewest, long most)
{
	for (int round = 0; round < 3; round++) {
		/* Another size each time: idle stacks of the last one must make way. */
		long made = gather(most + 1, SMALL_STACK + round * PAGE, wait_in_crowd);

		CHECK(made, >=, fewest);
		CHECK(made, <=, most);
		/* The program takes whatever room is left. */
		for (int i = 0; i < 4; i++)
			(void)mmap(NULL, PAGE, PROT_NONE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
		disperse(made);
	}
}

static int check_mappings(void)
{
	enum { MOST = 300000, LEFT = 1000 };
	char *pages = mmap(NULL, 2L * MOST * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	long split = 0;

	while (split < MOST && !mprotect(pages + 2 * split * PAGE, PAGE, PROT_READ))
		split++;
	if (split == MOST)
		return 77;
	OK(munmap(pages, (size_t)LEFT * PAGE));
	check_limit(LEFT / 3, LEFT / 2);
	return 0;
}

static long page_faults(void)
{
	struct rusage usage;

	OK(getrusage(RUSAGE_SELF, &usage));
	return usage.ru_minflt;
}

static void check_steady(void)
{
	enum { BATCH = 200, ROUNDS = 100 };
	long before = page_faults();

	for (int round = 0; round < ROUNDS; round++)
		disperse(gather(BATCH, DEFAULT_STACK, wait_in_crowd));
	/* A fresh stack takes two. */
	CHECK(page_faults() - before, <, BATCH * ROUNDS / 4);
}

static void *go_deep(void *unused)
{
	volatile char depths[1024 * KIB];

	for (size_t i = 0; i < sizeof(depths); i += PAGE)
		depths[i] = 1;
	return wait_in_crowd(unused);
}

static void check_deep(void)
{
	enum { COUNT = 100 };
	long before = footprint();

	disperse(gather(COUNT, DEFAULT_STACK, go_deep));
	EQ(gather(COUNT, DEFAULT_STACK, wait_in_crowd), COUNT);
	CHECK(footprint() - before, <, COUNT * 64L * KIB);
	disperse(COUNT);
}

int main(int argc, char **argv)
{
	long numbers[3] = { 0 };

	CHECK(argc, >, 1);
	for (int i = 2; i < argc && i < 5; i++)
		numbers[i - 2] = strtol(argv[i], NULL, 10);
	OK(sem_init(&arrived, 0, 0));
	OK(sem_init(&released, 0, 0));
	join(start(require_virtual, 0));
	if (strcmp(argv[1], "size") == 0)
		check_size(numbers[0], numbers[1] * KIB, numbers[2]);
	else if (strcmp(argv[1], "limit") == 0)
		check_limit(numbers[0], numbers[1]);
	else if (strcmp(argv[1], "mappings") == 0)
		return check_mappings();
	else if (strcmp(argv[1], "steady") == 0)
		check_steady();
	else if (strcmp(argv[1], "deep") == 0)
		check_deep();
	else
		return 2;
	return 0;
}
