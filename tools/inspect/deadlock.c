#include "deadlock.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>

/* A futex may be anything, so a word counts as a mutex only if all of it reads like a held one. */
static pid_t mutex_owner(const struct target *target, const struct thread_view *t)
{
	enum { CONTENDED = 2, KIND_BITS = 0x3ff };
	pthread_mutex_t mutex;

	if (!process_read(target->pid, t->registers[RDI], &mutex, sizeof(mutex)) ||
	    !mutex.__data.__nusers || (mutex.__data.__kind & ~KIND_BITS))
		return 0;
	pid_t owner = mutex.__data.__owner;
	unsigned word = mutex.__data.__lock;
	/* Robust and priority-inheriting mutexes keep the owner in the word too. */
	bool names_owner = (word & FUTEX_WAITERS) && (pid_t)(word & FUTEX_TID_MASK) == owner;

	return names_owner || (word == CONTENDED && (uint32_t)t->registers[RDX] == word) ? owner :
											   0;
}

static bool waits_on_futex(const struct thread_view *t)
{
	return t->call == SYS_futex &&
	       (t->activity == PARKED || (t->activity == IN_SYSCALL && (t->promoted || t->leased)));
}

static void link_threads(const struct target *target, const GPtrArray *threads)
{
	g_autoptr(GHashTable) by_id = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) by_exit_word = g_hash_table_new(NULL, NULL);

	for (unsigned i = 0; i < threads->len; i++) {
		struct dumped_thread *t = threads->pdata[i];

		g_hash_table_insert(by_id, GINT_TO_POINTER(t->view.id), t);
		g_hash_table_insert(by_exit_word, (void *)t->view.clear_id_at, t);
		if (t->view.promoted && t->view.carrier) /* shared locks hold its kernel id */
			g_hash_table_insert(by_id, GINT_TO_POINTER(t->view.carrier->inner_tid), t);
	}
	for (unsigned i = 0; i < threads->len; i++) {
		struct dumped_thread *t = threads->pdata[i];

		if (!waits_on_futex(&t->view))
			continue;
		t->waits_for = g_hash_table_lookup(by_exit_word, (void *)t->view.registers[RDI]);
		t->joins = t->waits_for;
		if (!t->joins)
			t->waits_for = g_hash_table_lookup(
				by_id, GINT_TO_POINTER(mutex_owner(target, &t->view)));
		/* If the thread has run since it was read, that may not be the owner that it waited
		 * for. */
		if (t->waits_for && t->view.activity == PARKED &&
		    !thread_is_unchanged(target, &t->view))
			t->waits_for = NULL;
	}
}

/* The process ran on while it was read, so a cycle is real only if none of its threads moved. */
static bool has_stood_still(const struct target *target, const struct dumped_thread *first)
{
	for (const struct dumped_thread *t = first; t; t = t->waits_for) {
		bool waits = t->view.activity == PARKED ? thread_is_unchanged(target, &t->view) :
							  t->joins || mutex_owner(target, &t->view);

		if (!waits || t->waits_for == first)
			return waits;
	}
	return false;
}

GPtrArray *deadlocks_find(const struct target *target, const GPtrArray *threads)
{
	GPtrArray *cycles = g_ptr_array_new();

	link_threads(target, threads);
	for (unsigned walk = 1; walk <= threads->len; walk++) {
		struct dumped_thread *t = threads->pdata[walk - 1];

		for (; t && !t->walk; t = t->waits_for)
			t->walk = walk;
		if (t && t->walk == walk && has_stood_still(target, t))
			g_ptr_array_add(cycles, t);
	}
	return cycles;
}
