/* hidden.h - the runtime's descriptors in the program's table. They sit at its top, above the limit
 * if they can; headroom.h gets them out of the program's way. One without an owner is an orphan:
 * the duplicate on which calls go on after their fd was closed. */
#pragma once

#include "io/fd/descriptor.h"

struct hidden {
	_Atomic int fd; /* -1 while it is given up */
	_Atomic unsigned users;
	_Atomic bool draining; /* somebody waits for the users to leave: start no long use */
};

/* No hidden fd is lower. */
extern _Atomic int hidden_floor;

/* While the process has one thread: raises the limit for the descriptors made between these two. */
void hidden_begin_setup(void);
void hidden_end_setup(void);
/* The length of the kernel's table before that. */
int hidden_first_table_size(void);
/* A hidden duplicate of `fd`, no lower than `lowest`, which `owner`, if any, keeps track of. */
long hidden_duplicate(int fd, struct hidden *owner, int lowest);
/* Makes an epoll set, which passes through the lowest free fd. */
long hidden_create_epoll(struct hidden *owner);
/* Between these two, any other kernel thread that asks whether an fd is hidden waits. The caller
 * must not park. */
void hidden_begin_passing(void);
void hidden_end_passing(void);
/* Points the owner at another fd, no lower than `lowest`, and closes the old one. */
long hidden_move(struct hidden *owner, int lowest);
/* Closes the owner's descriptor, if it has one, once nobody is using it. */
void hidden_close(struct hidden *owner);
/* Closes a hidden fd that nobody uses. */
void hidden_close_locked(struct descriptor *d, int fd);
/* Around a call that copies the kernel's table, so that the entries say what is in the copy. No
 * hidden descriptor comes or goes meanwhile. */
void hidden_begin_copy(void);
void hidden_end_copy(void);
/* In a forked child, or when activation fails. */
void hidden_close_all(void);
/* The lowest hidden fd in [first, end), or -1. */
int hidden_find(int first, int end);
/* These two are about the shared table, whichever the caller uses. An fd that is not hidden is the
 * program's or free: they wait out a close in progress. */
bool hidden_look_up(int fd);
unsigned hidden_count(void);

/* Likewise, but it also waits while a descriptor passes. Hold no lock. */
bool hidden_ask(int fd);

static inline bool descriptor_is_hidden(int fd)
{
	return unlikely(fd >= LOAD(&hidden_floor, relaxed)) && !kthread_self()->own_descriptors &&
	       hidden_ask(fd);
}

static inline bool descriptor_is_orphan(const struct descriptor *d)
{
	return LOAD(&d->kind, relaxed) == KIND_HIDDEN && !d->hidden;
}

/* The fd stays valid until hidden_release(). */
static inline int hidden_hold(struct hidden *h)
{
	FETCH(add, &h->users, 1, seq_cst);
	return LOAD(&h->fd, seq_cst);
}

static inline void hidden_release(struct hidden *h)
{
	FETCH(sub, &h->users, 1, release);
}
