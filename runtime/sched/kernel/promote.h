/* promote.h - binds a thread to a kernel thread of its own, for state that only that can hold. The
 * process's first kernel thread waits to be the main thread's, and then stays so.
 *
 * Most promotions last. One that was only for a call which failed, or for settings, or by birth,
 * ends once a class (class.h) has the thread's state. The thread itself decides that, at a switch.
 */
#pragma once

#include "sched/carrier.h"

/* Makes the calling kernel thread's record. */
struct kthread *promote_adopt_leader(void);
struct kthread *promote_leader(void);
/* As the main thread exits: makes the leader end too, and become a zombie. Most of /proc/self
 * is empty from then on. */
void promote_end_leader(void);
/* From a fiber: returns 0 on its own kernel thread. `reason` is a COUNT_PROMOTED_ counter. */
long thread_promote(struct thread *self, enum counter reason);
/* Likewise for any thread, which moves before it next runs the program. Returns the kernel's id. */
long thread_promote_by_id(struct thread *self, pid_t id, enum counter reason);
/* Likewise, but if this returns an id, the promotion may end after thread_end_promoted_call(). */
long thread_promote_for_call(struct thread *self, pid_t id, enum counter reason);
void thread_end_promoted_call(pid_t id);
/* Gives a new thread a kernel thread that inherits from the calling one. If `start` is not NULL, it
 * takes the place of a clone, and has that go on in supply_run_threads(). */
long thread_promote_child(struct thread *child, bool lasts, long (*start)(struct kthread *));
/* Is the calling thread's kernel state another than that of activation? */
bool thread_has_own_state(struct thread *self);
/* A kernel thread whose files in /proc can stand for the thread's. */
pid_t thread_stand_in(struct thread *t);

/* At a switch of a thread that runs promoted. It may leave the thread leased instead. */
void promotion_review(struct kthread *self, struct thread *t);
/* Brings the thread of this kernel thread to such a switch. */
void promotion_ask_review(struct kthread *k);

/* A promoted or leased thread is also known by its kernel thread's id. Gives its own; any other id
 * is unchanged. */
pid_t promoted_id_for(pid_t id);
/* Others may be about to use that id, and must find the thread even if it leaves meanwhile. So the
 * kernel thread will serve no other. */
void promoted_id_remember(struct thread *self);

/* The await_own_thread hook. */
struct thread *tenant_await(struct kthread *self);
