/* context.h - a node in a tree of cancellation.
 * Invariants: the descendants of a cancelled context are cancelled; a context is kept by its
 *   handle, its children, the threads that have entered it and the jobs that are to. */
#pragma once

#include "api/alarm.h"
#include "api/choice.h"

struct weft_context {
	struct mutex lock;	/* for the offers and the members */
	struct mutex tree_lock; /* the root's is for every list of children, and for cancelling */
	_Atomic int cause;	/* changes under both */
	_Atomic size_t references;
	weft_context *root, *parent;
	struct link sibling;
	struct list children, offers, members;
	struct alarm alarm;
	struct attachment *_Atomic attachments; /* only grows, under the lock */
	bool has_hooks;
	weft_context *next_hooked; /* between its cancelling and the calls of its hooks */
};

static inline weft_context *context_keep(weft_context *context)
{
	if (context)
		FETCH(add, &context->references, 1, relaxed);
	return context;
}

/* Adds the context's cancelling to what can end a choice. */
void context_heed(weft_context *context, struct offer *offer, struct choice *choice);
/* Once the choice is over. True if the context has ended it. */
bool context_stop_heeding(weft_context *context, struct offer *offer);

/* Like weft_context_enter(), for a thread that is sure to leave before it ends. */
void context_switch_to(weft_context *context);
