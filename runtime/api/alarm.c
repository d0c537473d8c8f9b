#include "api/alarm.h"

#include "api/choice.h"
#include "api/starter.h"

enum { FIRST_CAPACITY = 64 };
#define HAS_RUNG UINT32_MAX

struct entry {
	int64_t deadline;
	struct alarm *alarm;
	alarm_function *ring;
};

static PER_ACTIVATION struct {
	struct mutex lock;
	struct entry *heap; /* binary, with the earliest at index 1 */
	size_t count, capacity;
	bool has_thread;
	struct list sleeper;
	int64_t sleeps_until;
	void (*deferred)(void *);
	void *deferred_argument;
} alarms CACHE_ALIGNED;

static void put(size_t place, struct entry entry)
{
	alarms.heap[place] = entry;
	STORE(&entry.alarm->place, place, relaxed);
}

/* Fills a hole with the entry, moving the hole up or down to where the entry belongs. */
static void fill(size_t hole, struct entry entry)
{
	struct entry *heap = alarms.heap;

	for (; hole > 1 && heap[hole / 2].deadline > entry.deadline; hole /= 2)
		put(hole, heap[hole / 2]);
	for (size_t child; (child = 2 * hole) <= alarms.count; hole = child) {
		child += child < alarms.count && heap[child + 1].deadline < heap[child].deadline;
		if (heap[child].deadline >= entry.deadline)
			break;
		put(hole, heap[child]);
	}
	put(hole, entry);
}

static void remove_locked(struct alarm *alarm)
{
	ASSERT_MUTEX_HELD(&alarms.lock);
	struct entry last = alarms.heap[alarms.count--];

	if (last.alarm != alarm)
		fill(LOAD(&alarm->place, relaxed), last);
	STORE(&alarm->place, HAS_RUNG, relaxed);
}

void alarm_defer(void (*function)(void *), void *argument)
{
	alarms.deferred = function;
	alarms.deferred_argument = argument;
}

static void ring_first_and_unlock(void)
{
	struct entry first = alarms.heap[1];

	remove_locked(first.alarm);
	alarms.deferred = NULL;
	first.deadline = first.ring(first.alarm);
	if (first.deadline != NEVER)
		fill(++alarms.count, first);
	mutex_unlock(&alarms.lock);
	if (alarms.deferred)
		alarms.deferred(alarms.deferred_argument);
}

static void ring_alarms(struct role *role __attribute__((unused)),
			bool is_makeshift __attribute__((unused)))
{
	static const char name[THREAD_NAME_BYTES] = "weft-alarms";

	program_set_name(name);
	for (bool lingered = false;;) {
		mutex_lock(&alarms.lock);
		int64_t now = clock_now(), due = alarms.count ? alarms.heap[1].deadline : NEVER;

		if (!alarms.count && lingered)
			break;
		lingered = !alarms.count;
		if (due > now) {
			/* Bounded, since cancelling an alarm does not wake this thread. */
			alarms.sleeps_until = MIN(due, now + LINGER);
			offer_and_wait(&alarms.lock, &alarms.sleeper, NULL, WAIT_IDLE_WORKER,
				       alarms.sleeps_until);
			continue;
		}
		ring_first_and_unlock();
	}
	program_free(alarms.heap);
	alarms.heap = NULL;
	alarms.capacity = 0;
	alarms.has_thread = false;
	mutex_unlock(&alarms.lock);
}

static int grow_locked(void)
{
	ASSERT_MUTEX_HELD(&alarms.lock);
	static struct role ringer = { ring_alarms };
	int error = alarms.has_thread ? 0 : starter_start(&ringer, DEFAULT_STACK_BYTES);

	if (error)
		return error;
	alarms.has_thread = true;
	if (alarms.count + 1 < alarms.capacity)
		return 0;
	size_t capacity = MAX(2 * alarms.capacity, FIRST_CAPACITY);
	struct entry *heap = program_alloc(capacity * sizeof(*heap));

	if (!heap)
		return -ENOMEM;
	if (alarms.heap)
		memcpy(heap, alarms.heap, alarms.capacity * sizeof(*heap));
	program_free(alarms.heap);
	alarms.heap = heap;
	alarms.capacity = capacity;
	return 0;
}

int alarm_set(struct alarm *alarm, int64_t deadline, alarm_function *ring)
{
	struct offer *sleeper = NULL;
	int error = program_prepare();

	if (error)
		return error;
	mutex_lock(&alarms.lock);
	error = grow_locked();
	if (!error) {
		fill(++alarms.count, (struct entry){ deadline, alarm, ring });
		if (deadline < alarms.sleeps_until)
			sleeper = offers_claim_first(&alarms.sleeper);
	}
	mutex_unlock(&alarms.lock);
	offer_finish(sleeper, 0);
	return error;
}

void alarm_cancel(struct alarm *alarm)
{
	if (!LOAD(&alarm->place, relaxed))
		return;
	mutex_lock(&alarms.lock);
	if (LOAD(&alarm->place, relaxed) != HAS_RUNG)
		remove_locked(alarm);
	STORE(&alarm->place, 0, relaxed);
	mutex_unlock(&alarms.lock);
}
