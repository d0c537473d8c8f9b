/* promote.h - binds a thread for good to a kernel thread of its own, for state that only that can
 * hold. The process's first kernel thread waits to be the main thread's. */
#pragma once

#include "sched/carrier.h"

/* Makes the calling kernel thread's record. */
struct kthread *promote_adopt_leader(void);
struct kthread *promote_leader(void);
/* As the main thread exits: makes the leader end too, and become a zombie. */
void promote_end_leader(void);
/* From a fiber: returns 0 on its own kernel thread. `reason` is a COUNT_PROMOTED_ counter. */
long thread_promote(struct thread *self, enum counter reason);
/* Likewise for any thread, which moves before it next runs the program. Returns the kernel's id. */
long thread_promote_by_id(struct thread *self, pid_t id, enum counter reason);
/* Gives a new thread a kernel thread that inherits from the calling one. */
long thread_promote_child(struct thread *child);
/* Would a thread made by the calling one need its kernel state? */
bool thread_has_own_state(struct thread *t);

/* A promoted thread is also known by its kernel thread's id. Gives its own; any other id is
 * unchanged. */
pid_t promoted_id_for(pid_t id);

/* The await_own_thread hook. */
struct thread *promoted_thread_await(struct kthread *self);
