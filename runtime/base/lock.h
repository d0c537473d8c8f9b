/* lock.h - the runtime's lock: it spins briefly, then sleeps. Zero is unlocked.
 *
 * Hold none across a switch, a wake, or an access to the program's memory, whose page may be slow
 * to come. Take none in a kernel signal handler. With WEFT_CHECKED, tests/unit/lock_checker.c
 * verifies the first of these rules, and the order in lock_ranks.h. */
#pragma once

#include <time.h>

#include "base/base.h"
#include "base/lock_ranks.h"

enum { LOCK_FREE, LOCK_HELD, LOCK_HAS_SLEEPERS };

/* Each rank is a type, such as LOCK(thread), whose second member takes no room. */
#define LOCK(name) struct name##_lock
#define X(name)                            \
	LOCK(name)                         \
	{                                  \
		_Atomic uint32_t word;     \
		char rank[0][RANK_##name]; \
	};
LOCK_RANKS(X)
#undef X

#ifdef WEFT_CHECKED
#define IF_CHECKED(check) check
#else
#define IF_CHECKED(check) ((void)0)
#endif

/* `may_equal`: it may share its rank with the last lock taken. */
void check_lock_order(enum lock_rank rank, bool may_equal);
void check_note_lock(const void *word, enum lock_rank rank);
void check_note_unlock(const void *word);
/* Of any lock of the rank, if `word` is NULL. */
void check_is_held(const void *word, enum lock_rank rank, const char *function);
void check_none_held(const char *action);

#define RANK_OF(l) sizeof((l)->rank[0])
#define lock(l) lock_word(&(l)->word, RANK_OF(l), false)
#define lock_nested(l) lock_word(&(l)->word, RANK_OF(l), true)
#define lock_try(l) lock_word_try(&(l)->word, RANK_OF(l))
#define unlock(l) unlock_word(&(l)->word)
/* Every function whose name ends in _locked begins with one of the first two. */
#define ASSERT_LOCKED(l) IF_CHECKED(check_is_held(&(l)->word, RANK_OF(l), __func__))
#define ASSERT_RANK_LOCKED(name) IF_CHECKED(check_is_held(NULL, RANK_##name, __func__))
#define ASSERT_NO_LOCKS(action) IF_CHECKED(check_none_held(action))

/* Other processes take the leader's sleep for a wait of the main thread's. So the kernel thread
 * with this id stays runnable while it waits for another of the runtime's. Whoever may raise
 * its priority clears this, or it could starve that peer. */
extern _Atomic pid_t wakeful_tid;

/* sys_futex_wait(), for an answer that another kernel thread is about to give. */
void await_peer(_Atomic uint32_t *word, uint32_t value, const struct timespec *deadline);
/* One step of waiting for another kernel thread: spins at first, then gives up the CPU. */
void backoff(unsigned *attempts);
void lock_contended(_Atomic uint32_t *word);
void lock_wake_sleeper(_Atomic uint32_t *word);

static inline bool lock_word_try(_Atomic uint32_t *word,
				 enum lock_rank rank __attribute__((unused)))
{
	uint32_t state = LOCK_FREE;

	/* Pairs with the release in unlock_word(). */
	if (unlikely(!CAS(word, &state, LOCK_HELD)))
		return false;
	IF_CHECKED(check_note_lock(word, rank));
	return true;
}

static inline void lock_word(_Atomic uint32_t *word, enum lock_rank rank,
			     bool nested __attribute__((unused)))
{
	IF_CHECKED(check_lock_order(rank, nested));
	if (unlikely(!lock_word_try(word, rank))) {
		lock_contended(word);
		IF_CHECKED(check_note_lock(word, rank));
	}
}

static inline void unlock_word(_Atomic uint32_t *word)
{
	IF_CHECKED(check_note_unlock(word));
	/* An exchange would cost as much as taking the lock. See lock_contended() for the race. */
	bool has_sleepers = LOAD(word, relaxed) != LOCK_HELD;

	STORE(word, LOCK_FREE, release);
	if (unlikely(has_sleepers))
		lock_wake_sleeper(word);
}
