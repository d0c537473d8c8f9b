/* class.h - threads with the same kernel state share carriers.
 *
 * A class is a node, a supply, and a model from which its kernel threads are cloned. The first
 * class has the state of activation. Two kernel threads have the same state if they have one
 * origin, which each change that cannot be read back renews, and equal settings.
 *
 * A thread whose state no class has is promoted. Once a crowd of those have the same state, they
 * found a class and join it. A class ends with its last member, since its kernel threads would keep
 * rights and filters that no thread has. A promoted thread is a member of none. */
#pragma once

#include "sched/carrier.h"

/* The part of a kernel thread's state that can be read back, and so compared. See settings.c. */
struct settings {
	struct cpu_mask cpus;
	long policy, priority, io_priority;
	uint64_t attributes[7]; /* a struct sched_attr */
	long memory_mode;
	struct cpu_mask memory_nodes;
};

/* Before a call that sets one. The rare kinds are read only once the program has used them, since a
 * seccomp filter may kill for a call that the program never makes. */
void settings_note_call(long number);
/* False if some cannot be read. */
bool settings_read(struct kthread *k, struct settings *into);

/* Other processes know the main thread by the leader's id. Has one changed that kernel thread's
 * settings alone, as `renice` and `taskset -p` do, while the thread is not promoted? */
bool main_thread_is_set_apart(void);
/* Promotes it. */
void main_thread_take_settings(void);

static inline bool settings_are_equal(const struct settings *a, const struct settings *b)
{
	return !memcmp(a, b, sizeof(*a));
}

/* These run on the kernel thread of a promoted thread, unless they say otherwise. */

/* Its state is about to change in a way that cannot be compared. */
void class_begin_lineage(struct kthread *self);
/* Makes the thread, its own or a new child, a resident of the class that has its state. With
 * `crowd`, it may found one, or else is counted there. False if it has none. */
bool class_admit(struct thread *t, uint8_t *crowd);
/* Takes it out of the count. */
void class_leave_crowd(uint8_t *crowd);
/* Makes its thread a resident of the first class's nodes again, for its memory alone. */
void class_leave(struct thread *t);
/* Has it the state of the first class? */
bool class_is_first(struct kthread *self);

/* For anybody: a kernel thread that has the thread's state, and is not pinned. The answer
 * is stale if a second one differs. */
pid_t class_tid_like(struct thread *t);
/* The end_class hook. */
void class_end(struct node *node);
/* For the monitor, which must not wait for a guest: has the model put a spare into the supply.
 * False if it could not, the last time. */
bool class_order_spare(unsigned class);
/* For the monitor: the first class's node for hogs, which lasts. NULL if it could get no carrier.
 */
struct node *class_staff_for_hogs(unsigned carriers);
/* For the monitor, when the CPUs have changed. */
void classes_restaff(void);
