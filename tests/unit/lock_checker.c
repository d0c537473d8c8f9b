/* lock_checker.c - linked into the checked build of the runtime, where it ends the process at the
 * first breach of the rules in base/lock.h. */
#include "arch/context.h"
#include "arch/user.h"
#include "base/lock.h"

enum { MOST_HELD = 8, MOST_KTHREADS = 8192 };

static const char *const names[] = { "no",
#define X(name) #name,
				     LOCK_RANKS(X)
#undef X
};

/* By GS base, which is zero while the process is dormant. A forked child starts afresh. */
static PER_ACTIVATION struct holder {
	_Atomic uintptr_t key;
	unsigned count;
	struct {
		const void *word;
		enum lock_rank rank;
	} held[MOST_HELD];
} holders[MOST_KTHREADS];

static struct holder *self(void)
{
	uintptr_t key;

	__asm__ volatile("rdgsbase %0" : "=r"(key));
	key |= 1;
	for (size_t i = 0; i < MOST_KTHREADS; i++) {
		struct holder *holder = &holders[(key / PAGE_BYTES + i) % MOST_KTHREADS];
		uintptr_t found = LOAD(&holder->key, relaxed);

		if (found == key || (!found && CAS(&holder->key, &found, key)))
			return holder;
	}
	fatal("lock check: more than %d kernel threads", MOST_KTHREADS);
}

void check_lock_order(enum lock_rank rank, bool may_equal)
{
	struct holder *holder = self();

	for (unsigned i = 0; i < holder->count; i++)
		if (holder->held[i].rank >= rank + may_equal)
			fatal("lock check: %s taken under %s", names[rank],
			      names[holder->held[i].rank]);
}

void check_note_lock(const void *word, enum lock_rank rank)
{
	struct holder *holder = self();

	WEFT_CHECK(holder->count < MOST_HELD, "lock check: too many are held");
	unsigned slot = holder->count++;

	holder->held[slot].word = word;
	holder->held[slot].rank = rank;
}

void check_note_unlock(const void *word)
{
	struct holder *holder = self();

	for (unsigned i = 0; i < holder->count; i++) {
		if (holder->held[i].word == word) {
			holder->held[i] = holder->held[holder->count - 1];
			holder->count--;
			return;
		}
	}
	WEFT_CHECK(!arch_active, "lock check: an unlock without the lock");
}

void check_is_held(const void *word, enum lock_rank rank, const char *function)
{
	struct holder *holder = self();

	for (unsigned i = 0; i < holder->count; i++)
		if (word ? holder->held[i].word == word : holder->held[i].rank == rank)
			return;
	fatal("lock check: %s lacks the %s lock", function, names[rank]);
}

void check_none_held(const char *action)
{
	struct holder *holder = self();

	if (holder->count)
		fatal("lock check: %s under %s", action, names[holder->held[0].rank]);
}

/* The linker sends the runtime's calls here, and these on to the real functions. */
#define GUARD(type, name, parameters, arguments)                      \
	typeof(name) real_##name __asm__("__real_" #name);            \
	typeof(name) guarded_##name __asm__("__wrap_" #name);         \
	type guarded_##name parameters                                \
	{                                                             \
		check_none_held("an access to the program's memory"); \
		return real_##name arguments;                         \
	}

GUARD(int, user_copy, (void *to, const void *from, size_t size), (to, from, size))
GUARD(long, user_load32, (const uint32_t *word), (word))
GUARD(int, user_store32, (uint32_t * word, uint32_t value), (word, value))
GUARD(long, user_compare_exchange32, (uint32_t * word, uint32_t expected, uint32_t value),
      (word, expected, value))
