/* promote.h - binds a thread for good to a private carrier, for state that only a kernel thread can
 * hold. The process's first kernel thread waits to be the main thread's. */
#pragma once

#include "sched/carrier.h"

/* Makes the calling kernel thread's record. */
struct carrier *promote_adopt_leader(void);
struct carrier *promote_leader(void);
/* From a coroutine: returns 0 on the private carrier. `reason` is a COUNT_PROMOTED_ counter. */
long thread_promote(struct thread *self, enum counter reason);
/* Likewise for any thread, which moves before it next runs the program. Returns the kernel's id. */
long thread_promote_by_id(struct thread *self, pid_t id, enum counter reason);
/* Gives a new thread a private carrier that inherits from the calling one. */
long thread_promote_child(struct thread *child);
/* Would a thread made by this one need its kernel state? */
bool thread_has_heritage(struct thread *t);

/* For the scheduler: sleeps until the carrier's thread can run. */
struct thread *promoted_thread_await(struct carrier *self);
void promoted_thread_ended(struct carrier *c);
