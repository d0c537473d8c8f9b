/* choice.h - the one way that the native API waits.
 *
 * A waiter makes a choice, and lists an offer with each thing that could end its wait. Whoever
 * claims the choice first, the waiter included, decides it: it hands over any value, and then
 * finishes the choice. The waiter withdraws its other offers.
 *
 * Invariants: a list of offers changes under its owner's lock; a claimer finishes only after
 *   unlocking, and touches neither owner nor offer afterwards, since the waiter may free both.
 * Lock order: a timer, alarms, a context's tree, then owners of offers by address; the job queues
 *   and the starter last. */
#pragma once

#include "api/program.h"

struct choice {
	struct thread *thread; /* NULL for a coroutine */
	struct offer *chosen;  /* NULL if the wait was given up */
	int result;
	union {
		_Atomic uint32_t word; /* a kernel thread sleeps on it */
		struct {
			_Atomic bool claimed;
			_Atomic bool finished;
			uint16_t is_tally; /* see future.c */
		};
	};
};

/* A choice's thread while weft is dormant. */
#define KERNEL_THREAD ((struct thread *)1)

/* For a choice of the calling thread's, after program_prepare(). */
static inline struct thread *choice_thread(void)
{
	return likely(arch_active) ? program_thread() : KERNEL_THREAD;
}

struct offer {
	struct link link; /* `previous` is NULL once it is off the list */
	struct choice *choice;
	void *value;
};

/* Added to a wait reason: the thread's context has no say. */
enum { UNCANCELLABLE = 0x100 };

static inline bool choice_claim(struct choice *choice)
{
	return !EXCHANGE(&choice->claimed, true, acq_rel);
}

void choice_finish(struct choice *choice, struct offer *chosen, int result);
/* Parks until the choice is finished, or gives it up. Returns its result. */
int choice_await(struct choice *choice, unsigned reason, int64_t deadline);

static inline void offer_list(struct list *list, struct offer *offer, struct choice *choice,
			      void *value)
{
	offer->choice = choice;
	offer->value = value;
	order_before(offer); /* for a partner on a channel, who answers on it too */
	list_append(list, &offer->link);
}

static inline void offer_unlist(struct list *list, struct offer *offer)
{
	list_remove(list, &offer->link);
	offer->link.previous = NULL;
}

/* Claims the oldest offer that still stands, or returns NULL. */
static inline struct offer *offers_claim_first(struct list *list)
{
	LIST_FOR_EACH(offer, list, struct offer, link) {
		offer_unlist(list, offer);
		if (choice_claim(offer->choice))
			return offer;
	}
	return NULL;
}

static inline void offer_finish(struct offer *offer, int result)
{
	if (offer)
		choice_finish(offer->choice, offer, result);
}

/* Claims what still stands, and moves it to a list of the caller's. */
void offers_claim_all(struct list *list, struct list *claimed);
void offers_finish_all(struct list *claimed, int result);
void offer_withdraw(struct mutex *lock, struct list *list, struct offer *offer);
/* A whole wait with one offer. It is entered with the lock held, and returns without. */
int offer_and_wait(struct mutex *lock, struct list *list, void *value, unsigned reason,
		   int64_t deadline);
