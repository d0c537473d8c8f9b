#include "syscall/proc/birth_order.h"

#include "base/memory.h"
#include "sched/kernel/ids.h"

/* A rank goes into a directory's offset, which /proc limits to 31 bits. */
enum { RANK_LIMIT = INT32_MAX - 8, FEWEST_ENTRIES = 16 };

struct ranked {
	uint64_t birth; /* tells it from a later thread with its id */
	pid_t id;
	uint32_t rank;
};

static PER_ACTIVATION struct {
	LOCK(birth_order) lock;
	struct ranked *entries; /* by rank */
	size_t count, room;
	uint32_t next_rank;
} order;

static bool is_alive(const struct ranked *entry)
{
	return thread_find(entry->id) && LOAD(id_birth(entry->id), relaxed) == entry->birth;
}

pid_t birth_order_find(int64_t *rank)
{
	size_t at = 0;
	pid_t id = 0;

	lock(&order.lock);
	for (size_t end = order.count; at < end;) {
		size_t middle = (at + end) / 2;

		if (order.entries[middle].rank < *rank)
			at = middle + 1;
		else
			end = middle;
	}
	while (at < order.count && !is_alive(&order.entries[at]))
		at++;
	if (at < order.count) {
		*rank = order.entries[at].rank;
		id = order.entries[at].id;
	}
	unlock(&order.lock);
	return id;
}

static bool resize_locked(size_t room)
{
	ASSERT_LOCKED(&order.lock);
	struct ranked *entries = memory_alloc(room * sizeof(*entries));

	if (!entries)
		return false;
	memcpy(entries, order.entries, order.count * sizeof(*entries));
	memory_free(order.entries, order.room * sizeof(*entries));
	order.entries = entries;
	order.room = room;
	return true;
}

static void drop_ended_locked(void)
{
	ASSERT_LOCKED(&order.lock);
	size_t kept = 0;

	for (size_t i = 0; i < order.count; i++)
		if (is_alive(&order.entries[i]))
			order.entries[kept++] = order.entries[i];
	order.count = kept;
	if (order.room > FEWEST_ENTRIES + 4 * kept)
		resize_locked(FEWEST_ENTRIES + 2 * kept);
}

/* True if there is no memory. */
static bool append_if_new_locked(struct thread *t, void *unused __attribute__((unused)))
{
	ASSERT_LOCKED(&order.lock);
	pid_t id = LOAD(&t->id, acquire); /* pairs with the release in id_assign() */

	if (!id || t == main_thread || LOAD(id_birth(id), relaxed) & BIRTH_NOTED)
		return false;
	if (order.count == order.room && !resize_locked(FEWEST_ENTRIES + 2 * order.count))
		return true;
	if (!(t = thread_find_and_lock(id))) /* so the id is not being given out again */
		return false;
	uint64_t birth = FETCH(or, id_birth(id), BIRTH_NOTED, relaxed) | BIRTH_NOTED;

	unlock(&t->lock);
	order.entries[order.count++] = (struct ranked){ .birth = birth, .id = id };
	return false;
}

/* Ticks may be coarse, and one creator's ids rise. */
static bool is_older(struct ranked a, struct ranked b)
{
	return a.birth != b.birth ? a.birth < b.birth : a.id < b.id;
}

/* Fills the gap at `at`, in a heap whose root is the youngest. */
static void sift_down(struct ranked *heap, size_t size, size_t at, struct ranked entry)
{
	for (size_t child; (child = 2 * at + 1) < size; at = child) {
		child += child + 1 < size && is_older(heap[child], heap[child + 1]);
		if (!is_older(entry, heap[child]))
			break;
		heap[at] = heap[child];
	}
	heap[at] = entry;
}

static void sort_by_birth(struct ranked *entries, size_t count)
{
	for (size_t i = count / 2; i--;)
		sift_down(entries, count, i, entries[i]);
	while (count > 1) {
		struct ranked last = entries[--count];

		entries[count] = entries[0];
		sift_down(entries, count, 0, last);
	}
}

long birth_order_update(void)
{
	lock(&order.lock);
	drop_ended_locked();
	size_t first = order.count;
	long result = thread_search(append_if_new_locked, NULL) ? -ENOMEM : 0;

	sort_by_birth(order.entries + first, order.count - first);
	if (order.next_rank + (order.count - first) > RANK_LIMIT)
		first = order.next_rank = 0;
	for (size_t i = first; i < order.count; i++)
		order.entries[i].rank = order.next_rank++;
	unlock(&order.lock);
	return result;
}
