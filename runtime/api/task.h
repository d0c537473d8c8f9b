/* task.h - the record behind every kind of task. */
#pragma once

#include "api/future.h"
#include "api/worker.h"

struct weft_task {
	weft_future future;
	struct job job;
	union {
		weft_task_function *plain;
		weft_async_function *async;
		weft_group_function *grouped;
	} function;
	void *argument;
	weft_context *context;
	weft_group *group;
	struct job_needs needs;
	char name[THREAD_NAME_BYTES];
};

/* The caller fills in the function. `run` brackets it with task_enter() and task_leave(). */
int task_new(weft_task **task, void (*run)(struct job *job), void *argument,
	     const struct weft_options *options);
/* Frees the task if it fails. */
int task_start(weft_task *task);
weft_task *task_enter(struct job *job);
void task_leave(weft_task *task);
