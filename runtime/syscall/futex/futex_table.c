#include "syscall/futex/futex_table.h"

#include "base/memory.h"
#include "sched/kernel/promote.h"
#include "syscall/futex/futex.h"
#include "syscall/list_order.h"

enum { PART_BITS = 10, INLINE_CHAINS = 4, GROWTH_SHIFT = 2, MEAN_CHAIN = 2 };

struct futex_part {
	struct lock lock;
	uint8_t growths;
	uint32_t waiters;
	struct list *grown;
	struct list inline_chains[INLINE_CHAINS];
} CACHE_ALIGNED;

static PER_ACTIVATION struct futex_part parts_of_table[1 << PART_BITS];

static uint64_t hash(const uint32_t *word)
{
	uint64_t mixed = (uintptr_t)word * 0x9e3779b97f4a7c15UL;

	return (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93UL;
}

static struct futex_part *part_of(const uint32_t *word)
{
	return &parts_of_table[hash(word) >> (64 - PART_BITS)];
}

static size_t chain_count(const struct futex_part *part)
{
	return (size_t)INLINE_CHAINS << part->growths * GROWTH_SHIFT;
}

static struct list *chains_of(struct futex_part *part)
{
	return part->grown ? part->grown : part->inline_chains;
}

static struct list *chain_of(struct futex_part *part, const uint32_t *word)
{
	return &chains_of(part)[hash(word) >> 24 & (chain_count(part) - 1)];
}

static void grow(struct futex_part *part)
{
	size_t old_count = chain_count(part);
	struct list *old = chains_of(part);
	struct list *chains = memory_alloc((old_count << GROWTH_SHIFT) * sizeof(*chains));

	if (!chains)
		return;
	part->grown = chains;
	part->growths++;
	for (size_t i = 0; i < old_count; i++)
		LIST_FOR_EACH(waiter, &old[i], struct futex_waiter, link)
			list_append(chain_of(part, LOAD(&waiter->word, relaxed)), &waiter->link);
	if (old != part->inline_chains)
		memory_free(old, old_count * sizeof(*old));
}

struct futex_part *futex_lock(const uint32_t *word)
{
	struct futex_part *part = part_of(word);

	lock(&part->lock);
	return part;
}

void futex_unlock(struct futex_part *part)
{
	unlock(&part->lock);
}

/* Lock order: by address. */
void futex_lock_pair(const uint32_t *first, const uint32_t *second, struct futex_part *parts[2])
{
	parts[0] = part_of(first);
	parts[1] = part_of(second);
	lock(&MIN(parts[0], parts[1])->lock);
	if (parts[0] != parts[1])
		lock(&MAX(parts[0], parts[1])->lock);
}

void futex_unlock_pair(struct futex_part *parts[2])
{
	unlock(&parts[0]->lock);
	if (parts[0] != parts[1])
		unlock(&parts[1]->lock);
}

void futex_enqueue(struct futex_part *part, struct futex_waiter *waiter, uint32_t *word)
{
	if (unlikely(++part->waiters > chain_count(part) * MEAN_CHAIN))
		grow(part);
	STORE(&waiter->word, word, relaxed);
	list_append(chain_of(part, word), &waiter->link);
}

static int priority_of(struct futex_waiter *waiter)
{
	if (waiter->kind == FUTEX_KIND_ONE_OF_MANY)
		return 0;
	struct promotion *promotion = promotion_of(CONTAINER_OF(waiter, struct thread, futex));

	return promotion ? promotion->priority : 0;
}

void futex_enqueue_self(struct futex_part *part, struct thread *self, uint32_t *word)
{
	futex_enqueue(part, &self->futex, word);
	if (likely(!LOAD(&self->own_kthread, relaxed)) ||
	    !LOAD(&promotion_of(self)->has_priority, relaxed))
		return;
	struct futex_waiter *other = futex_next(part, word, NULL);
	int *priority = &promotion_of(self)->priority;

	sys(SYS_sched_getparam, 0, priority);
	while (other != &self->futex && priority_of(other) >= *priority)
		other = futex_next(part, word, other);
	list_move_before(chain_of(part, word), &self->futex.link, &other->link);
}

void futex_dequeue(struct futex_part *part, struct futex_waiter *waiter)
{
	part->waiters--;
	list_remove(chain_of(part, LOAD(&waiter->word, relaxed)), &waiter->link);
}

struct futex_waiter *futex_next(struct futex_part *part, const uint32_t *word,
				struct futex_waiter *after)
{
	for (struct link *link = after ? after->link.next : chain_of(part, word)->first; link;
	     link = link->next) {
		struct futex_waiter *waiter = CONTAINER_OF(link, struct futex_waiter, link);

		if (LOAD(&waiter->word, relaxed) == word)
			return waiter;
	}
	return NULL;
}

uint32_t *futex_withdraw(struct futex_waiter *waiter)
{
	for (uint32_t *word; (word = LOAD(&waiter->word, acquire));) {
		struct futex_part *part = futex_lock(word);
		bool here = LOAD(&waiter->word, relaxed) == word;

		if (here) {
			futex_dequeue(part, waiter);
			STORE(&waiter->word, NULL, relaxed);
		}
		futex_unlock(part);
		if (here)
			return word;
	}
	return NULL;
}
