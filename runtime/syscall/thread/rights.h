/* rights.h - none of the runtime's kernel threads keeps a right that no thread of the program has.
 *
 * A thread that changes its rights is promoted, and its children are too or share a class; they are
 * the holders. Once every live thread is one, the kernel threads of the first class never run the
 * program again. From then on they give up whatever the last holder gives up, by a call or by
 * ending. A class's model stands for its members. */
#pragma once

#include "sched/thread.h"
#include "syscall/call/filter.h"

struct capabilities {
	uint64_t effective, permitted, inheritable;
};

enum { ID_REAL, ID_EFFECTIVE, ID_SAVED, ID_FILES, ID_KINDS };

struct ids {
	uint32_t user[ID_KINDS], group[ID_KINDS]; /* ID_FILES is -1 unless it was set apart */
};

struct groups {
	struct lineage lineage;
	size_t count;
	gid_t list[];
};

/* What a thread has given up since activation, each as bits. */
struct drops {
	uint64_t bounding, ambient;
	uint64_t secure_bits;
	uint64_t spaces; /* the CLONE_ flags of the namespaces, and root, that it has left */
	uint64_t others;
};

enum { DROP_NEW_PRIVILEGES = 1, DROP_SESSION_KEYRING = 2, DROP_BY_LANDLOCK = 4 };

struct rights {
	struct lineage lineage;
	struct filter *filter;
	struct groups *groups; /* NULL if they were never set */
	struct capabilities capabilities;
	struct ids ids;
	struct drops drops;
	uint64_t spaces_version; /* unique to each change of namespace or root */
	/* While a kernel thread has this origin, only no_new_privs and filters set it apart from
	 * the first class. */
	uint64_t filtered_origin;
	bool has_own_root;
};

static inline struct rights *rights_of(struct kthread *k)
{
	return (struct rights *)LOAD(&k->lineage, relaxed);
}

/* Has the calling kernel thread changed nothing but what a filter for all threads hands on? */
static inline bool rights_are_only_filtered(void)
{
	struct kthread *k = kthread_self();

	return k->state.origin == (rights_of(k) ? rights_of(k)->filtered_origin : 0);
}

/* For a promoted thread: a copy of its rights, to change. NULL if there is no memory. */
struct rights *rights_draft(void);
/* Makes these the calling kernel thread's, and returns those that were. */
struct rights *rights_exchange(struct rights *rights);
/* After that: counts the thread as a holder, and has the runtime follow. */
void rights_hold(struct thread *self);
/* For a holder whose filters the first class now has too. Its later children join that class. False
 * if that has given up something else. */
bool rights_rejoin_first_class(void);
/* Runs the function while the first class keeps the rights of a thread that has changed none but
 * no_new_privs. Fails if it has ever taken or given up others, after some holder. */
long rights_keep_first(long (*function)(void *data), void *data);
/* The release_rights hook. */
void rights_release(void);
/* The thread is ending on a kernel thread that lacks its rights. */
void rights_forget(void);
/* The CLONE_ flags of the namespaces that the thread's setns call is about. */
long rights_spaces_named(struct thread *self);
/* From a fiber: promotes the thread, runs the handler, and notes what the call has changed. */
long call_changing_rights(struct thread *self, enum counter reason,
			  long (*handler)(struct thread *));

/* Notes the thread's set*id call, which every kernel thread has made. */
void rights_note_common_change(struct thread *self);

/* replay.c */
/* Each leaves its result as it was if a filter forbids the call. */
bool capabilities_read(struct capabilities *into);
void ids_read(struct ids *into);

struct replay {
	struct capabilities capabilities; /* at most these */
	struct drops drops;		  /* those that are new */
	const struct rights *model;	  /* whose ids and groups to take, or NULL */
	pid_t spaces_from;		  /* a kernel thread that is in the namespaces to enter */
	const char *failed;		  /* what could not be given up */
};

/* Takes a struct replay, and carries it out on the calling kernel thread. */
long rights_replay(void *replay);
