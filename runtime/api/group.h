/* group.h - wait groups, and the groups of tasks that are built on them.
 * Invariant: a group's tasks are queued, or its spawners parked, only while no place is free. */
#pragma once

#include "api/choice.h"

struct weft_waitgroup {
	struct mutex lock;
	_Atomic int error; /* a group's first, which is the result of every wait */
	size_t count;
	struct list offers;
};

struct weft_group {
	weft_waitgroup unfinished; /* its lock is the group's */
	size_t limit;
	struct job *first_queued, *last_queued;
	struct list spawners;
	weft_context *context;
	struct link link; /* among those with a queue */
};

/* For the tools: the groups that have tasks queued. */
extern struct group_register {
	struct mutex lock;
	struct list groups;
} queueing_groups;

/* For a task that its worker has entered. */
void group_run_task(weft_task *task);
bool waitgroup_is_zero_locked(weft_waitgroup *waitgroup, int *result);
