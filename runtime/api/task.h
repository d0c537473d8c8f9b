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

bool options_are_valid(const struct weft_options *options);
/* The context that they ask for, borrowed. */
weft_context *options_context(const struct weft_options *options);
void options_copy_name(const struct weft_options *options, char name[THREAD_NAME_BYTES]);

/* The caller fills in the function. */
int task_new(weft_task **task, enum job_kind kind, void *argument,
	     const struct weft_options *options);
/* Discards the task if it fails. */
int task_start(weft_task *task);
void task_discard(weft_task *task);
void task_run(struct job *job);
/* When its function has returned. */
void task_leave(weft_task *task);
