/* lease.h - promotion for speed, which goes both ways. policy.h says when.
 *
 * A leased thread has a kernel thread from the supply to itself. That has no state of the thread's,
 * so the thread can leave it at any switch.
 *
 *   virtual -> leased    at a switch of its own: lease_begin()
 *   leased  -> virtual   likewise, or as it ends: lease_end()
 *   leased  -> promoted  whoever wakes it for its own kernel thread calls lease_end()
 *
 * Only a thread's owner changes its lease: the kernel thread that runs it, or a waker that has
 * taken it out of its park. Anybody else asks for that with lease_revoke(). */
#pragma once

#include "sched/wait.h"

/* For a thread that is leaving `self`. False if no kernel thread can be had. */
bool lease_begin(struct kthread *self, struct thread *t, enum counter reason);
/* Returns the thread of the calling kernel thread's lease once it can go on, or NULL at its end. */
struct thread *lease_await(struct kthread *self);
/* From a fiber of a thread that has a kernel thread to itself: a call in which a virtual one would
 * park. It must move nothing if a signal ends it. After CALL_CUT the thread is to park after all.
 */
long lease_wait_in_call(struct thread *self, long number, const long args[6]);
/* Brings the thread to a switch, and ends the lease there. */
void lease_revoke(struct kthread *k, struct thread *t);
