/* hidden.h - the runtime's descriptors in the program's table. They sit at its top, above the limit
 * if they can, and move when the program wants their number. */
#pragma once

#include "io/descriptor.h"

struct hidden {
	_Atomic int fd;
	_Atomic unsigned users;
};

/* While the process has one thread: finds room for the descriptors made between these two. */
void hidden_begin_setup(void);
void hidden_end_setup(void);
/* A hidden duplicate of `fd`, which `owner`, if any, keeps track of. */
long hidden_duplicate(int fd, struct hidden *owner);
/* Hides the result of a call that makes a descriptor, and closes the original. */
long hidden_adopt(long fd, struct hidden *owner);
void hidden_close(int fd);
/* Points the owner at another number. The old one stays open, for the caller to replace. */
long hidden_move(struct hidden *owner);
/* In a forked child, or when activation fails. */
void hidden_close_all(void);

static inline bool descriptor_is_hidden(int fd)
{
	struct descriptor *d = descriptor_peek(fd);

	return d && LOAD(&d->kind, relaxed) == KIND_HIDDEN;
}

/* The number stays valid until hidden_release(). */
static inline int hidden_hold(struct hidden *h)
{
	FETCH(add, &h->users, 1, seq_cst);
	return LOAD(&h->fd, seq_cst);
}

static inline void hidden_release(struct hidden *h)
{
	FETCH(sub, &h->users, 1, release);
}
