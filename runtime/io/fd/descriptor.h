/* descriptor.h - what the runtime knows about each of the program's descriptors.
 * An entry is filled in on first use and reset when its fd is closed or handed out anew. */
#pragma once

#include <sys/stat.h>

#include "base/clock.h"
#include "base/list.h"
#include "sched/wait.h"

enum file_kind {
	KIND_UNKNOWN,
	KIND_TCP, /* a stream where a short read shows that nothing is left */
	KIND_STREAM,
	KIND_MESSAGE,
	KIND_PIPE,
	KIND_EVENT, /* eventfd, timerfd, epoll and the like */
	KIND_FILE,
	KIND_SYNCHRONOUS_FILE, /* O_DIRECT or O_SYNC */
	KIND_INSTANT,	       /* never waits: /dev/null, a directory */
	KIND_TERMINAL,
	KIND_OTHER,	  /* can only block: a device, a named FIFO */
	KIND_THREAD_FILE, /* in /proc, about a virtual thread */
	KIND_HIDDEN,	  /* the runtime's own */
};

enum direction { READING, WRITING };

/* An event wakes one of the readers and one of the writers, who pass it on, and all the watchers.
 */
enum wait_queue { QUEUE_READERS = READING, QUEUE_WRITERS = WRITING, QUEUE_WATCHERS, WAIT_QUEUES };

enum signalfd_verdict { SIGNALFD_UNKNOWN, SIGNALFD_MAYBE, SIGNALFD_NOT };

struct descriptor {
	LOCK(descriptor) lock;
	_Atomic uint8_t kind;	/* its release hands the rest to descriptor_kind() */
	_Atomic bool disturbed; /* has shown a hang-up, an error or urgent data */
	_Atomic bool refuses_nowait;
	_Atomic bool was_nonblocking; /* when the kernel was last asked; only a hint */
	_Atomic bool listens, listens_for_tcp, accepting;
	_Atomic bool closing;	     /* no longer hidden, but perhaps still open */
	_Atomic bool fenced;	     /* the program is closing it: see io/closing.h */
	_Atomic uint8_t poll_safety; /* see poll_safety.h */
	_Atomic uint8_t signalfd;    /* an enum signalfd_verdict */
	_Atomic uint8_t fanotify;    /* see syscall/file/fanotify.c */
	_Atomic uint8_t known_modes; /* its release hands `timeouts` to knows() */
	uint8_t poll_set,
		strays; /* where it is watched, and how often in a row a waiter was not there */
	uint16_t last_waiter;	       /* part of its number */
	uint32_t generation;	       /* tells this file's events from an earlier one's */
	uint32_t watched;	       /* the events that the poller has been asked for */
	_Atomic uint32_t private_in;   /* the sharing epoch in which the file was made, or 0 */
	_Atomic uint32_t mode_changes; /* whoever acquires a count sees that change in the kernel */
	/* Edges count events. While `drained_at` equals them, a transfer would have to wait. */
	_Atomic uint32_t edges[2], drained_at[2];
	_Atomic uint32_t attempts; /* see descriptor_begin_attempt() */
	_Atomic uint32_t
		reported; /* the poller's last events, which held at some time in that round */
	_Atomic uint32_t foreign_in; /* when it was found not to be the controlling terminal */
	uint64_t reported_in;
	struct descriptor *_Atomic peer; /* the other end of a pipe or pair; only a hint */
	_Atomic int64_t timeouts[2];
	_Atomic int64_t modes_read_at;
	_Atomic uint64_t identity; /* of the inode, once fds change unseen; 0 if not known */
	struct list waiters, queues[WAIT_QUEUES]; /* every call, and those that events concern */
	struct hidden *hidden;
	_Atomic uint64_t place; /* in /proc, for the syscall layer; 0 if not known */
	char *snapshot;		/* the text of a thread file, in SNAPSHOT_BYTES */
} CACHE_ALIGNED;

enum { SNAPSHOT_BYTES = 16 * KIB };

/* Set for good once a socket is seen that makes close() wait. */
extern _Atomic bool sockets_may_linger;

/* Set for good once the process has a userfaultfd or serves FUSE: a page fault may then wait for
 * one of its own threads. */
extern _Atomic bool process_serves_pages;
/* These two are for activation. */
void descriptors_visit_open(void (*visit)(int fd));
void descriptor_import(int fd);
extern bool proc_files_were_open, fanotify_was_open, ring_was_open;

/* A descriptor of the calling kernel thread's, as the keeper can find it in /proc. */
struct shown_fd {
	char folder[32];
	int fd;
};

struct shown_fd descriptor_show(int fd);

/* Set for good once a ring or another process can close and open the program's fds. From then
 * on each use of an entry checks that it is about the same inode, and no mode is remembered. */
extern _Atomic bool fds_change_unseen;
void descriptors_distrust(void);
/* Tells the inode at `fd` from others. Never 0. */
uint64_t descriptor_identify(int fd);

/* What is known of a file without asking a remote file system. */
struct glance {
	long error;
	mode_t mode;
	uint64_t inode;
	bool is_on_proc;
};

struct glance file_glance(int directory, const char *name, int flags);

static inline unsigned device_major(dev_t device)
{
	enum { MINOR_BITS = 8, MAJOR_MASK = 0xfff };

	return device >> MINOR_BITS & MAJOR_MASK;
}

/* By a file's status. No other file system without a device has such small blocks by default. */
static inline bool may_be_on_proc(unsigned device_major, uint64_t block_bytes)
{
	return !device_major && block_bytes == KIB;
}

/* NULL for a negative fd, if there is no memory, or if the thread has a table of its own. */
struct descriptor *descriptor_at(int fd);
/* NULL too if nothing near this fd was ever used. */
struct descriptor *descriptor_peek(int fd);
/* In the shared table, whichever the caller uses. */
struct descriptor *descriptor_peek_shared(int fd);
/* The lowest fd from `fd` on that has an entry, or -1. */
int descriptor_next(unsigned fd);

bool descriptor_is_in_use(const struct descriptor *d);
/* Asks the kernel. KIND_UNKNOWN if the fd is not open. */
enum file_kind descriptor_classify(struct descriptor *d, int fd);
/* Likewise, for an fd that has no entry. */
bool descriptor_is_terminal(int fd);
/* Only /proc tells one kind of event file from another. 1 or 0, or -1 if it does not answer. */
int descriptor_has_name(int fd, const char *name);
/* False only if it is surely no signalfd, or has no entry and is not known to be one. */
bool descriptor_may_be_signalfd(struct descriptor *d, int fd);
void descriptor_reset_locked(struct descriptor *d);
/* The kernel has handed the fd out, so whatever is known of it is about an earlier file. */
void descriptor_renew(int fd);
/* The fd has just been given to a new file that nothing else refers to. */
void descriptor_created(int fd, enum file_kind kind);
/* The fd is closed, or stands for another file, or its file may be of another kind. */
void descriptor_forget(int fd);

/* Blocking mode and timeouts belong to the open file, and whoever shares it can change them. So
 * they are remembered only while the file has one fd in one process. Even then another
 * process can reach it with pidfd_getfd, so the memory is brief. */
void descriptor_shared(int fd);
void descriptors_all_shared(void);
bool descriptor_is_private(const struct descriptor *d);
void descriptor_modes_changed(int fd);
/* Its modes could be remembered, but no call has needed them yet. */
bool descriptor_is_new(const struct descriptor *d);
bool descriptor_known_to_block(struct descriptor *d);
bool descriptor_is_nonblocking(struct descriptor *d, int fd);
/* A wait trusts only a recent memory of a file's modes, or that it is drained, and asks the kernel
 * if it then lasts this long. A busy connection thus seldom asks. */
#define TRUSTED_WAIT (400 * MILLISECOND)
/* False, having forgotten the modes, unless the memory is recent. */
bool descriptor_is_recent(struct descriptor *d, int64_t now);
void descriptor_forget_modes(struct descriptor *d, int64_t now);
/* A socket's timeout, or NEVER. */
int64_t descriptor_timeout(struct descriptor *d, int fd, enum direction direction);
/* A negative timeout means not to wait, but reads back as none, so only the blocking call can tell.
 * Once the program has set one, any socket that is not private may have it. */
extern _Atomic bool timeouts_may_be_negative;
void descriptor_note_negative_timeout(int fd);

static inline bool descriptor_may_refuse_waits(const struct descriptor *d)
{
	return unlikely(LOAD(&timeouts_may_be_negative, relaxed)) && !descriptor_is_private(d);
}

static inline void descriptor_lock(struct descriptor *d)
{
	lock_deferring_wakes(&d->lock);
}

static inline void descriptor_unlock(struct descriptor *d)
{
	unlock_and_wake(&d->lock);
}

static inline enum file_kind descriptor_kind(struct descriptor *d, int fd)
{
	enum file_kind kind = d ? LOAD(&d->kind, acquire) : KIND_UNKNOWN;

	return likely(kind != KIND_UNKNOWN) || !d ? kind : descriptor_classify(d, fd);
}

static inline void descriptor_end_attempt(struct descriptor *d)
{
	FETCH(sub, &d->attempts, 1, release);
}

/* Holds up a close of the fd, for a call that does not park meanwhile and so needs no waiter. False
 * if one is under way, or the file is no longer of this kind. Both sides write and then read. */
static inline bool descriptor_begin_attempt(struct descriptor *d, enum file_kind kind)
{
	FETCH(add, &d->attempts, 1, seq_cst);
	if (likely(!LOAD(&d->fenced, seq_cst) && LOAD(&d->kind, acquire) == kind))
		return true;
	descriptor_end_attempt(d);
	return false;
}

static inline bool kind_is_stream(enum file_kind kind)
{
	return kind == KIND_TCP || kind == KIND_STREAM;
}

static inline bool kind_is_socket(enum file_kind kind)
{
	return kind_is_stream(kind) || kind == KIND_MESSAGE;
}

/* Set for good once a socket is of KIND_OTHER. */
extern _Atomic bool other_may_be_socket;

static inline bool kind_may_be_socket(enum file_kind kind)
{
	return kind_is_socket(kind) || (kind == KIND_OTHER && LOAD(&other_may_be_socket, relaxed));
}

enum file_kind kind_of_socket(int domain, int type, int protocol);
/* An integer option at SOL_SOCKET, or 0. */
int socket_option(int fd, int option);
/* Does its close() wait for what is unsent? */
bool socket_lingers(int fd);
/* In nanoseconds, or 0 if there is none. */
int64_t socket_timeout(int fd, enum direction direction);

static inline bool descriptor_is_drained(struct descriptor *d, enum direction direction,
					 uint32_t edges)
{
	return LOAD(&d->drained_at[direction], relaxed) == edges && !LOAD(&d->disturbed, relaxed);
}

static inline bool read_has_emptied(enum file_kind kind, long result, size_t asked)
{
	return kind == KIND_TCP && result > 0 && (size_t)result < asked;
}
