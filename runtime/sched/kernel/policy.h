/* policy.h - which threads get a lease (lease.h), because the kernel serves them better.
 *
 *   computes  It runs for a millisecond or more, twice or while others wait, and seldom hands off.
 *   stalls    It blocks where the runtime cannot see: in a page fault, or a call on a slow file.
 *   calls     It makes one call on the pool after another.
 *   loops     It is an event loop that hands nothing off, in a process with few threads.
 *   alone     Time and again, it is all that the process has woken for.
 *   light     Time and again, it queues behind runs that are far longer than its own.
 *   main      It is the main thread, and does not wait all the time. Other processes then see
 *             its true state, which is the leader's.
 *
 * Each needs more evidence to begin than to last, and a lease is reviewed only after a term of
 * 20 ms or more, so a thread does not flap. A lease that is not used ends too. While brief runs
 * crowd the carriers, none is given for computing, and nor is one while hogs are many (hogs.c). */
#pragma once

#include "sched/switch.h"

enum { MOST_LEASES = 1024, MOST_REPORTED = 8192 };

/* The place hook: at a switch of a thread that may have reason to move. `ran` is the length of the
 * run, and `used` the CPU time in it, both in ticks. */
void policy_place(struct kthread *self, struct thread *t, long step, uint64_t ran, uint64_t used);
/* After the pool has made a call for the thread, which asked at `began`. */
void policy_note_pool_call(struct thread *self, uint64_t began);
/* The thread is about to wait for a set of descriptors of its own. */
void policy_note_event_loop(struct thread *self);
/* A leased thread makes a call itself, for which a virtual one would use the pool. */
void policy_note_own_call(struct thread *self);
/* Likewise, for a call in which a virtual one would park. */
void policy_note_own_wait(struct thread *self);

/* Before a call that takes the address space's lock for writing. */
static inline void policy_note_mapping(void)
{
	kthread_self()->stall_causes.mappings |= 1;
}

/* The main thread has started another. */
void policy_note_start(struct thread *self);

/* A leased thread is pinned. If that is often so, its lease lasts between the pins. */
void policy_note_pin(struct thread *self);
bool policy_pins_often(const struct thread *t);
/* A real-time thread waits for a priority-inheriting lock. */
void policy_note_lending(void);
/* A child has gone that may have pinned some lease. */
void policy_note_reaping(void);

/* Takes up options.policy. At activation; afterwards policy_review() does it. */
void policy_apply(void);
/* At activation, before the main thread first runs. */
void policy_seat_main_thread(void);

/* The rest is for the monitor. */

/* At each look at a carrier, whose thread has run for `ran` nanoseconds. It has made so many
 * switches since the last look. */
void policy_note_carrier(bool awake, bool others_wait, int64_t ran, unsigned switches);
/* Would the thread get a lease, if it left its carrier after a long run? */
bool policy_would_lease(struct thread *t);
/* A carrier has been taken from a thread that may go on running. */
void policy_note_handoff(void);
/* Should no kernel thread be started just now, unless a carrier is stuck for long? */
bool policy_spares_tracer(int64_t now);
/* May a holder that merely gets no CPU time be taken for one that is blocked? */
bool policy_trusts_stalls(int64_t now);
/* Have threads left the carriers since the last time, as more in their queues then may? */
bool policy_is_shedding(void);
/* Applies a new policy, and ends the leases that are due. Returns when to come back. */
int64_t policy_review(int64_t now, bool carriers_active);
