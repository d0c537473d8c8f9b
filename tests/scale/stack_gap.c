/* An address in the gap that abandoned stacks left is somebody else's, so nothing keeps its region
 * alive. A look-up of one is held just as it reads the slot, while the region is destroyed. */
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"
#include "numa/topology.h"
#include "stack/region.h"
#include "unit.h"

enum { SLOT_BYTES = 64 * KIB, SLOTS = 4, GRACE_MICROSECONDS = 300000 };

static struct stack_region *region;
static struct stack_slot *slots;
static sem_t look_up_is_held;
static _Atomic bool slots_are_freed, was_held, was_freed_meanwhile;

void *memory_alloc(size_t size)
{
	return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

void memory_free(void *memory, size_t size __attribute__((unused)))
{
	slots_are_freed |= memory == slots;
}

void topology_bind(unsigned node __attribute__((unused)), void *start __attribute__((unused)),
		   size_t size __attribute__((unused)))
{
}

static void hold_look_up(int signal __attribute__((unused)))
{
	mprotect(slots, PAGE_BYTES, PROT_READ | PROT_WRITE);
	was_held = true;
	sem_post(&look_up_is_held);
	usleep(GRACE_MICROSECONDS);
	was_freed_meanwhile = slots_are_freed;
}

static void *destroy_region(void *unused)
{
	sem_wait(&look_up_is_held);
	region_destroy(region);
	return unused;
}

TEST(a_region_outlives_a_look_up_in_its_gap)
{
	pthread_t destroyer;

	region = region_create(0, SLOT_BYTES, SLOTS);
	assert_non_null(region);
	slots = region->slots;
	uintptr_t gap = region->start;

	assert_true(region_abandon(region, gap, SLOT_BYTES));
	slots[0].state = SLOT_ABANDONED;
	sem_init(&look_up_is_held, 0, 0);
	start_threads(&destroyer, 1, destroy_region);
	signal(SIGSEGV, hold_look_up);
	assert_int_equal(mprotect(slots, PAGE_BYTES, PROT_NONE), 0);
	assert_null(regions_find_slot(gap));
	assert_true(was_held);
	join_threads(&destroyer, 1);
	assert_true(slots_are_freed);
	assert_false(was_freed_meanwhile);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(
		a_region_outlives_a_look_up_in_its_gap) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
