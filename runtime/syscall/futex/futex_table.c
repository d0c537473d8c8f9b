#include "syscall/futex/futex_table.h"

#include "arch/user.h"
#include "base/memory.h"
#include "sched/kernel/promote.h"
#include "syscall/futex/futex.h"

enum { PART_BITS = 10, INLINE_CHAINS = 4, GROWTH_SHIFT = 2, MEAN_CHAIN = 2 };

struct futex_part {
	LOCK(futex) lock;
	uint32_t waiters;
	_Atomic uint32_t wakes, arrivals; /* tell whether a word read earlier still counts */
	uint8_t growths;
	struct list *grown;
	struct list inline_chains[INLINE_CHAINS];
} CACHE_ALIGNED;

static PER_ACTIVATION_TABLE struct futex_part parts_of_table[1 << PART_BITS];
static PER_ACTIVATION_TABLE struct list claims[1 << PART_BITS]; /* under their part's lock */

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

static OUT_OF_LINE void grow(struct futex_part *part)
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

static void advance(_Atomic uint32_t *count)
{
	/* Release, so that whoever sees the count sees what was stored in the word before. */
	STORE(count, LOAD(count, relaxed) + 1, release);
}

void futex_note_wake(struct futex_part *part)
{
	advance(&part->wakes);
}

static long compare(const uint32_t *word, uint32_t expected)
{
	long value = user_load32(word);

	return likely(value == expected) ? 0 : value < 0 ? value : -EAGAIN;
}

long futex_lock_if_equal(const uint32_t *word, uint32_t expected, struct futex_part **part)
{
	for (*part = part_of(word);; futex_unlock(*part)) {
		uint32_t wakes = LOAD(&(*part)->wakes, acquire);
		long result = compare(word, expected);

		if (result || likely(LOAD(&futex_lock(word)->wakes, relaxed) == wakes))
			return result;
	}
}

/* Whoever changes the first word may then wake the second, and must find those who were moved. */
static uint32_t changes_in(struct futex_part *parts[2])
{
	return LOAD(&parts[0]->wakes, acquire) + LOAD(&parts[0]->arrivals, acquire) +
	       LOAD(&parts[1]->wakes, acquire);
}

long futex_lock_pair(const uint32_t *first, const uint32_t *second, long expected,
		     struct futex_part *parts[2])
{
	parts[0] = part_of(first);
	parts[1] = part_of(second);
	for (;; futex_unlock_pair(parts)) {
		uint32_t changes = changes_in(parts);
		long result = expected < 0 ? 0 : compare(first, expected);

		if (result)
			return result;
		lock(&MIN(parts[0], parts[1])->lock);
		if (parts[0] != parts[1])
			lock_nested(&MAX(parts[0], parts[1])->lock);
		if (expected < 0 || changes_in(parts) == changes)
			return 0;
	}
}

void futex_unlock_pair(struct futex_part *parts[2])
{
	if (parts[0] != parts[1])
		unlock(&parts[1]->lock);
	futex_unlock(parts[0]);
}

static bool try_claim(struct futex_claim *claim)
{
	struct futex_part *part = futex_lock(claim->word);
	struct list *list = &claims[part - parts_of_table];
	bool is_free = true;

	LIST_FOR_EACH(other, list, struct futex_claim, link)
		is_free &= other->word != claim->word;
	if (is_free)
		list_append(list, &claim->link);
	futex_unlock(part);
	return is_free;
}

void futex_claim(struct futex_claim *claim, const uint32_t *word)
{
	unsigned attempts = 0;

	claim->word = word;
	while (!try_claim(claim))
		backoff(&attempts);
}

void futex_unclaim(struct futex_claim *claim)
{
	struct futex_part *part = futex_lock(claim->word);

	list_remove(&claims[part - parts_of_table], &claim->link);
	futex_unlock(part);
}

void futex_enqueue(struct futex_part *part, struct futex_waiter *waiter, uint32_t *word)
{
	if (unlikely(++part->waiters > chain_count(part) * MEAN_CHAIN))
		grow(part);
	advance(&part->arrivals);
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

static OUT_OF_LINE void advance_by_priority(struct futex_part *part, struct thread *self,
					    uint32_t *word)
{
	struct futex_waiter *other = futex_next(part, word, NULL);
	int *priority = &promotion_of(self)->priority;

	sys(SYS_sched_getparam, 0, priority);
	while (other != &self->futex && priority_of(other) >= *priority)
		other = futex_next(part, word, other);
	list_move_before(chain_of(part, word), &self->futex.link, &other->link);
}

void futex_enqueue_self(struct futex_part *part, struct thread *self, uint32_t *word)
{
	futex_enqueue(part, &self->futex, word);
	if (unlikely(promotion_of(self)) && LOAD(&promotion_of(self)->has_priority, relaxed))
		advance_by_priority(part, self, word);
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

OUT_OF_LINE uint32_t *futex_withdraw(struct futex_waiter *waiter)
{
	// NOLINTBEGIN(clang-analyzer-core.StackAddressEscape): the claim is unlisted again
	for (uint32_t *word; (word = LOAD(&waiter->word, acquire));) {
		bool claims_word = unlikely(!futex_waiter_is_plain(waiter));
		struct futex_claim claim;

		if (claims_word)
			futex_claim(&claim, word);
		struct futex_part *part = futex_lock(word);
		bool here = LOAD(&waiter->word, relaxed) == word;

		if (here) {
			futex_dequeue(part, waiter);
			STORE(&waiter->word, NULL, relaxed);
		}
		futex_unlock(part);
		if (claims_word)
			futex_unclaim(&claim);
		if (here)
			return word;
	}
	return NULL;
	// NOLINTEND(clang-analyzer-core.StackAddressEscape)
}
