/* supply.h - the one source of kernel threads, for carriers, the pool and promoted threads.
 * Each class (class.h) has its own, with its kernel state. They exit after two idle seconds. */
#pragma once

#include "sched/carrier.h"

/* An idle kernel thread or a new one. NULL at a limit, or if the class has ended. */
struct kthread *supply_take(unsigned class, enum kthread_role role);
struct kthread *supply_take_idle(unsigned class, enum kthread_role role);
/* Has it run job(k), which finds `data` in the record. It then waits for another. */
void supply_assign(struct kthread *k, void (*job)(struct kthread *self), void *data);
void supply_give(struct kthread *k);
/* For one that was taken, and is not to be used again. */
void supply_end(struct kthread *k);
/* Ends the idle ones, and gives back their address space. */
void supply_drain(void);
/* Keeps so many of the first class apart, as far as they can be had. Idle ones fill the gaps. */
void supply_set_reserve(unsigned size);
bool supply_has_reserve(void);
/* One of those, for a promotion; or NULL. */
struct kthread *supply_take_reserved(void);
/* While a class's supply is closed, each kernel thread that comes back to it exits. */
void supply_set_closed(unsigned class, bool closed);
bool supply_is_closed(unsigned class);

/* Names the calling kernel thread after the carrier, and pins it there. */
void supply_settle_at(const struct carrier *c);
/* Undoes the pinning. */
void supply_unpin(void);
/* The caller has the carrier, and gives it to a kernel thread that it has taken. */
void supply_pass_carrier(struct carrier *c, struct kthread *k);

/* Turns on syscall dispatch, and runs threads from now on. */
__attribute__((noreturn)) void supply_run_threads(struct kthread *self);
/* The pass_back hook. */
void supply_pass_back(struct kthread *self);
/* For a kernel thread that has lost its carrier, and has given up its thread. */
__attribute__((noreturn)) void supply_stand_down(struct kthread *self);

/* A thread is tied to its kernel thread for the length of one wait, as by Go's LockOSThread. That
 * gives its carrier to another, and runs nothing else. The thread waits and is queued like any, and
 * whoever picks it passes thread and carrier on together. One that is promoted meanwhile leaves the
 * kernel thread behind, and visits it (arch/probes.h).
 *
 * This comes before the thread is published. False if there is no kernel thread to take over. */
bool supply_tie(struct thread *self);
/* After it is published. */
__attribute__((noreturn)) void supply_await_tied(struct kthread *self);
/* For whoever is about to run the thread. Returns only if the caller is the one to do so. */
void supply_untie(struct thread *t);
