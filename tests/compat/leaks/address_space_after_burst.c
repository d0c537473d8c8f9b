/* Under a limit on address space, the room of threads that have been joined is there at once for
 * every other use, whenever and by whomever the limit was set. */
#include "usage.h"

enum use { GROW_STACK, GROW_HEAP, GROW_MAPPING, MAKE_TIMER, USES };
enum moment { AT_FIRST, AFTER_A_THREAD, AFTER_THE_BURST, FROM_OUTSIDE, MOMENTS };

static __attribute__((noinline)) void go_deep(void)
{
	volatile char frame[7 * MIB];

	for (long i = sizeof(frame) - 1; i >= 0; i -= PAGE)
		frame[i] = 1;
}

static void burst_under_limit(enum moment moment)
{
	if (moment != AT_FIRST)
		EQ(burst(1, MIB), 1);
	if (moment <= AFTER_A_THREAD) {
		set_soft_limit(0, RLIMIT_AS, 512L * MIB);
		CHECK(burst(600, MIB), >, 200);
		return;
	}
	rlim_t limit = status_kib("VmSize:") * KIB + 200L * MIB;

	EQ(burst(300, MIB), 300);
	if (moment == FROM_OUTSIDE)
		set_limit_from_outside(RLIMIT_AS, limit);
	else
		set_soft_limit(0, RLIMIT_AS, limit);
}

static void use_room(long variant)
{
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGUSR1 };
	void *page = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	enum use use = variant % USES;
	timer_t timer;

	event._sigev_un._tid = gettid();
	set_soft_limit(0, RLIMIT_CORE, 0);
	burst_under_limit(variant / USES);
	if (use == GROW_STACK)
		go_deep();
	if (use == GROW_HEAP)
		CHECK(sbrk(64L * MIB), !=, -1);
	if (use == GROW_MAPPING)
		CHECK(mremap(page, PAGE, 64L * MIB, MREMAP_MAYMOVE), !=, -1);
	if (use == MAKE_TIMER)
		OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
}

/* With small stacks, the runtime's own share for each thread would show. */
static void check_small_stacks(long resource)
{
	EQ(burst(1, SMALL_STACK), 1);
	set_soft_limit(0, (int)resource, 4096L * MIB);
	long before = status_kib("VmData:");

	EQ(burst(2000, SMALL_STACK), 2000);
	/* One that is larger than glibc's cache empties it. */
	EQ(burst(1, 64L * MIB), 1);
	CHECK(status_kib("VmData:") - before, <, 8L * KIB);
}

static void check_locking(long unused __attribute__((unused)))
{
	EQ(burst(1, MIB), 1);
	long before = status_kib("VmSize:");

	EQ(burst(100, MIB), 100);
	EQ(burst(1, 64L * MIB), 1);
	if (!mlockall(MCL_CURRENT | MCL_ONFAULT))
		CHECK(status_kib("VmLck:") - before, <, 8L * KIB);
}

int main(void)
{
	int failures = fails_apart("RLIMIT_AS", check_small_stacks, RLIMIT_AS) +
		       fails_apart("RLIMIT_DATA", check_small_stacks, RLIMIT_DATA) +
		       fails_apart("mlockall", check_locking, 0);

	for (long variant = 0; variant < (long)USES * MOMENTS; variant++) {
		char name[32];

		snprintf(name, sizeof(name), "use %ld, moment %ld", variant % USES, variant / USES);
		failures += fails_apart(name, use_room, variant);
	}
	EQ(failures, 0);
	EQ(burst(1, MIB), 1);
}
