/* shared_locks.h - glibc's robust and priority-inheriting mutexes in memory that other processes
 * can see. The kernel reads the owner's id in such a lock, so a real one must go there: the
 * thread's own while a pin keeps it on a kernel thread, or the keeper's if no kernel thread can be
 * had. */
#pragma once

#include "sched/thread.h"
#include "syscall/futex/mutex_fields.h"

enum lock_action { LOCK_TRY, LOCK_TAKE, LOCK_GIVE, LOCK_REPAIR, LOCK_GIVE_TO_WAIT };

struct lock_request {
	pthread_mutex_t *mutex;
	enum lock_action action;
	/* LOCK_GIVE_TO_WAIT: the stand-in gives the mutex up when this word is unlocked. */
	uint32_t *proxy;
	pid_t recorded_id; /* in glibc's record of the thread */
	/* The answer. */
	pid_t real_id;		/* for the lock to hold, or 0 if the usual one serves */
	bool stood_in;		/* the stand-in has acted, and has not waited */
	int error;		/* its result */
	bool pinned;		/* for the lock that is to be taken */
	bool given_up;		/* the proxy has been unlocked */
	const void *outer_lock; /* of the call inside which this one is made, if any */
};

/* Once a call that had a real id is over. A library that wraps one may have made it inside another,
 * which keeps the thread where it is. */
static inline void shared_lock_resume_outer_call(const struct lock_request *request)
{
	if (request->recorded_id == request->real_id)
		kthread_self()->tenant.lock = request->outer_lock;
}

/* shared_locks.c */
/* A private call, with a request. */
long shared_lock_prepare(struct thread *self);
/* A private call, before the real id goes into glibc's record of the thread. */
long shared_lock_publish_id(struct thread *self);
/* The id under which the calling thread holds such locks, or 0. */
pid_t shared_lock_id(void);

/* stand_in.c */
/* Acts if the thread holds the mutex this way already, or if `may_take`. */
void stand_in_act(struct thread *self, struct lock_request *request, bool may_take);
/* A private call, with a request whose proxy will never be unlocked. */
long stand_in_forget_wait(struct thread *self);
/* Is this owner of a robust, priority-inheriting mutex the keeper of some process? */
bool stand_in_owns(const uint32_t *word, pid_t owner);
void stand_in_note_unlock(uint32_t *word);
void stand_in_thread_exits(struct thread *self);
