/* lease.h - promotion for speed, which goes both ways. policy.h says when.
 *
 * A leased thread has a kernel thread from the supply to itself. That has no state of the thread's,
 * so the thread can leave it at any switch. The main thread has the leader, which is what other
 * processes look at; that counts as KTHREAD_CARRIER just while it runs the leased thread.
 *
 *   virtual -> leased    at a switch of its own: lease_begin()
 *   leased  -> virtual   likewise, or as it ends: lease_end()
 *   leased  -> promoted  anybody, under the thread's lock, on the same kernel thread
 *   promoted -> leased   at a switch of its own, likewise: lease_take_over()
 *
 * A lease also serves a thread that needs a kernel thread only for a while, to hold a shared lock
 * or to be a child's parent. It is then pinned, and does not end.
 *
 * Only a thread's owner changes its lease: the kernel thread that runs it, or a waker that has
 * taken it out of its park. Anybody else asks for that with lease_revoke(). */
#pragma once

#include "sched/wait.h"

/* For a thread that is leaving `self`. False if no kernel thread can be had. */
bool lease_begin(struct kthread *self, struct thread *t, enum counter reason);
/* For a promoted thread, whose lock is held. The lease is revoked from the start. */
void lease_take_over(struct kthread *self, struct thread *t);
/* For a thread that is leaving `self`. False if it is pinned. */
bool lease_try_end(struct kthread *self, struct thread *t);

/* From a fiber: the thread keeps the kernel thread on which this returns 0, until lease_unpin().
 * `reason` is a COUNT_PROMOTED_ counter. */
long lease_pin(struct thread *self, enum counter reason);
/* Likewise from anywhere. False if that would take a move. */
bool lease_try_pin(struct thread *self, enum counter reason);
/* The program's side may call this too. */
void lease_unpin(void);
/* After the calling thread has reaped a child, perhaps another thread's. */
void lease_note_reaping(void);

/* For a thread that has a kernel thread to itself: a call in which a virtual one would park. It
 * must move nothing if a signal ends it. After CALL_CUT the thread is to park after all. */
long lease_wait_in_call(struct thread *self, long number, const long args[6]);
/* Revokes leases whose kernel threads would then join that class's supply. False if none would. */
bool lease_reclaim(unsigned class, unsigned most);
/* Is one of the class's about to begin a lease, or on its way back from one or from a hand-off? */
bool lease_any_in_transit(unsigned class);
/* Brings the thread to a switch, and ends the lease there. */
void lease_revoke(struct kthread *k, struct thread *t);
