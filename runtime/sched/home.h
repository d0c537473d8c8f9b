/* home.h - a thread's home: the node that holds its stack and TLS, where it is made ready.
 * Whoever may queue a thread may change its home. With one NUMA node and few
 * carriers, none of this costs anything. */
#pragma once

#include "numa/topology.h"
#include "sched/carrier.h"

/* The thread has accepted a connection that this CPU received. Its next child is to serve that. */
void home_note_connection(struct thread *self, unsigned cpu);
/* Its home, or the one to which it would return from the hogs' node. */
struct node *home_usual(struct thread *t);
/* Where the stack of a thread that `parent` is about to make should be. */
struct node *home_choose(struct thread *parent);
/* Gives a new thread, whose TLS is set, its home. */
void home_enter(struct thread *t, struct node *near);
/* For the thread's owner. */
void home_change(struct thread *t, struct node *node);
/* Takes one from the node's residents, which may end its class. */
void home_release(struct node *node);
/* A carrier has woken a thread of another node. False if it is to run there. */
bool home_send(struct carrier *self, struct thread *t, bool by_thread, bool runs_next);
/* A carrier has taken a thread of another node. `for_long`: it will use a whole slice. */
void home_note_away(struct carrier *self, struct thread *t, bool for_long);
/* Likewise for one that gives way. True if it cannot stay, and has been queued at home. */
bool home_takes_back(struct carrier *self, struct thread *t, bool for_long);
/* A plain call that moves the thread to a node for good. Returns a step. */
long thread_settle_on_node(struct thread *self, struct node *node);
