#include "api/task.h"

#include "api/context.h"
#include "api/group.h"

_Static_assert(sizeof(weft_task) <= 120, "glibc frees blocks up to this size without a lock");

bool options_are_valid(const struct weft_options *options)
{
	for (size_t i = 1; i < ARRAY_SIZE(options->reserved); i++)
		if (options->reserved[i])
			return false;
	return !(options->flags & ~(WEFT_INHERIT_CONTEXT | WEFT_PARK_AT_LIMIT)) &&
	       !(options->flags & WEFT_INHERIT_CONTEXT && options->context) && options->node >= 0 &&
	       options->stack_size <= MAX_STACK_BYTES;
}

weft_context *options_context(const struct weft_options *options)
{
	return options->flags & WEFT_INHERIT_CONTEXT ? weft_context_current() : options->context;
}

void options_copy_name(const struct weft_options *options, char name[THREAD_NAME_BYTES])
{
	const char *given = options->name;

	for (size_t i = 0; i < THREAD_NAME_BYTES; i++)
		name[i] = *given && i < THREAD_NAME_BYTES - 1 ? *given++ : 0;
}

static void apply_options(weft_task *task, const struct weft_options *options)
{
	task->context = context_keep(options_context(options));
	task->needs.stack_size = options->stack_size;
	task->needs.node = options->node;
	if (options->name)
		options_copy_name(options, task->name);
}

int task_new(weft_task **made, enum job_kind kind, void *argument,
	     const struct weft_options *options)
{
	static const char default_name[THREAD_NAME_BYTES] = "weft-task";

	if (options && !options_are_valid(options))
		return -EINVAL;
	weft_task *task = *made = program_alloc(sizeof(*task));

	if (!task)
		return -ENOMEM;
	/* Field by field: without vectors, clearing the whole takes a slow string instruction. */
	task->future = (weft_future){ 0 };
	task->job = (struct job){ .kind = kind, .generation = workers_next_generation() };
	task->argument = argument;
	task->context = NULL;
	task->needs = (struct job_needs){ 0 };
	__builtin_memcpy(task->name, default_name, sizeof(default_name));
	if (options)
		apply_options(task, options);
	order_before(&task->job);
	return 0;
}

void task_discard(weft_task *task)
{
	weft_context_free(task->context);
	program_free(task);
}

int task_start(weft_task *task)
{
	struct job_needs *needs = &task->needs;
	int error;

	if (unlikely(needs->kernel_thread || needs->node ||
		     needs->stack_size > DEFAULT_STACK_BYTES))
		error = workers_dedicate(&task->job, *needs);
	else if (!(error = workers_prepare()))
		workers_submit(&task->job);
	if (unlikely(error))
		task_discard(task);
	return error;
}

void task_leave(weft_task *task)
{
	context_switch_to(NULL);
	if (task->context)
		weft_context_free(task->context);
}

void task_run(struct job *job)
{
	weft_task *task = CONTAINER_OF(job, weft_task, job);
	int error = 0;

	order_after(job);
	program_set_name(task->name);
	if (task->context)
		context_switch_to(task->context);
	if (job->kind == JOB_GROUPED) {
		group_run_task(task);
		return;
	}
	if (job->kind == JOB_PLAIN)
		task->future.value = task->function.plain(task->argument);
	else
		error = task->function.async(task->argument, &task->future.value);
	task_leave(task);
	future_settle(&task->future, error);
}

static int spawn(weft_task **handle, weft_task_function *function, void *argument,
		 const struct weft_options *options, bool kernel_thread)
{
	weft_task *task = NULL;
	int error = function ? task_new(&task, JOB_PLAIN, argument, options) : -EINVAL;

	/* Stored before the task can run, as it may look. */
	if (handle)
		*handle = task;
	if (error)
		return error;
	task->function.plain = function;
	task->future.abandoned = !handle;
	task->needs.kernel_thread = kernel_thread;
	error = task_start(task);
	if (error && handle)
		*handle = NULL;
	return error;
}

int weft_spawn(weft_task **task, weft_task_function *function, void *argument,
	       const struct weft_options *options)
{
	return spawn(task, function, argument, options, false);
}

int weft_spawn_blocking(weft_task **task, weft_task_function *function, void *argument,
			const struct weft_options *options)
{
	return spawn(task, function, argument, options, true);
}

int weft_async(weft_future **future, weft_async_function *function, void *argument,
	       const struct weft_options *options)
{
	weft_task *task = NULL;

	if (!future)
		return -EINVAL;
	int error = function ? task_new(&task, JOB_ASYNC, argument, options) : -EINVAL;

	*future = weft_task_future(task);
	if (error)
		return error;
	task->function.async = function;
	error = task_start(task);
	if (error)
		*future = NULL;
	return error;
}

weft_future *weft_task_future(weft_task *task)
{
	return task ? &task->future : NULL;
}

int weft_join(weft_task *task, void **result, int64_t deadline)
{
	int error = weft_await(weft_task_future(task), result, deadline);

	if (!error)
		program_free(task);
	return error;
}

void weft_detach(weft_task *task)
{
	weft_future_free(weft_task_future(task));
}
