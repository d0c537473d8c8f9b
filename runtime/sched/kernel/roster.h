/* roster.h - starts and ends the runtime's kernel threads, which glibc does not know about, and
 * runs functions on them. */
#pragma once

#include <linux/sched.h>

#include "sched/node.h"

/* Just glibc's, since sandboxes allow no others. */
#define KTHREAD_CLONE_FLAGS                                                                 \
	(CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM | \
	 CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID)

/* A record that is zeroed, or as its last user left it. */
struct kthread *kthread_new(enum kthread_role role);
/* Starts main(k), and ends the kernel thread when that returns. On failure `k` is given back. */
long kthread_start(struct kthread *k, void (*main)(struct kthread *self));
/* Likewise, as a clone of the model of `k`'s class. */
long kthread_start_in_class(struct kthread *k, void (*main)(struct kthread *self));
/* If `k` has ended without kthread_exit(), starts main(k) in its place, in that way. */
void kthread_restart_if_killed(struct kthread *k, void (*main)(struct kthread *self));
/* Each class's model: a kernel thread that has its state, runs no thread, and is not pinned. It may
 * have ended since, and its record may be another's. */
extern struct kthread *_Atomic kthread_models[MOST_CLASSES];
/* Makes the calling kernel thread `k`. It stays on its stack, with its signals as they are. */
void kthread_adopt(struct kthread *k);
__attribute__((noreturn)) void kthread_exit(void);
/* For the keeper: takes those that have ended off the roster, and gives back their stacks. Returns
 * when to call again. */
int64_t kthread_retire_ended(int64_t now);
/* Gives back those stacks now. */
void kthread_drop_idle_stacks(void);

/* Runs a function in the signal handler of a live kernel thread, and waits for its result. */
long kthread_run_on(struct kthread *k, long (*function)(void *data), void *data);
/* Runs it on every kernel thread, and leaves each one's result in its record. */
void kthread_run_on_all(long (*function)(void *data), void *data);
/* Runs it on those that `chosen` picks. Returns an error, or 0; -ESRCH only if that was all. */
long kthread_run_on_some(bool (*chosen)(struct kthread *k), long (*function)(void *data),
			 void *data);
/* Returns once any such call that is under way has ended. */
void kthreads_await_remote_call(void);

/* Ends all the others where they stand, with whatever locks they hold. */
void kthread_end_others(void);

/* A kernel thread runs threads only with syscall dispatch, which a seccomp filter may forbid it to
 * turn on. Could one that is taken or started now do so? */
bool kthread_may_dispatch(void);
/* `dispatches` then tells whether it is on. */
long kthread_turn_on_dispatch(void *unused);
/* Put these round such a filter for all threads, so that those on their way to a thread are in
 * time. */
void kthreads_expect_end_of_dispatch(bool expect);
