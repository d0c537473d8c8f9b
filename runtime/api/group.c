/* group.c - wait groups, and the groups of tasks that are built on them. */
#include "api/context.h"
#include "api/task.h"

struct weft_waitgroup {
	struct mutex lock;
	size_t count;
	struct list offers;
};

struct weft_group {
	weft_waitgroup unfinished; /* its lock is the group's */
	size_t limit;
	struct job *first_queued, *last_queued;
	weft_context *context;
	_Atomic int error;
};

int weft_waitgroup_new(weft_waitgroup **waitgroup)
{
	if (!waitgroup)
		return -EINVAL;
	if (!(*waitgroup = program_alloc(sizeof(**waitgroup))))
		return -ENOMEM;
	**waitgroup = (weft_waitgroup){ 0 };
	return 0;
}

void weft_waitgroup_free(weft_waitgroup *waitgroup)
{
	program_free(waitgroup);
}

int weft_waitgroup_add(weft_waitgroup *waitgroup, size_t count)
{
	if (!waitgroup)
		return -EINVAL;
	mutex_lock(&waitgroup->lock);
	bool fits = count <= PTRDIFF_MAX - waitgroup->count;

	if (fits)
		waitgroup->count += count;
	mutex_unlock(&waitgroup->lock);
	return fits ? 0 : -EOVERFLOW;
}

static void count_down_and_unlock(weft_waitgroup *waitgroup)
{
	struct list claimed = { 0 };

	if (!--waitgroup->count)
		offers_claim_all(&waitgroup->offers, &claimed);
	mutex_unlock(&waitgroup->lock);
	offers_finish_all(&claimed, 0);
}

int weft_waitgroup_done(weft_waitgroup *waitgroup)
{
	if (!waitgroup)
		return -EINVAL;
	mutex_lock(&waitgroup->lock);
	if (!waitgroup->count) {
		mutex_unlock(&waitgroup->lock);
		return -EINVAL;
	}
	count_down_and_unlock(waitgroup);
	return 0;
}

static int await_zero(weft_waitgroup *waitgroup, unsigned reason, int64_t deadline)
{
	mutex_lock(&waitgroup->lock);
	if (waitgroup->count)
		return offer_and_wait(&waitgroup->lock, &waitgroup->offers, NULL, reason, deadline);
	mutex_unlock(&waitgroup->lock);
	return 0;
}

int weft_waitgroup_wait(weft_waitgroup *waitgroup, int64_t deadline)
{
	return waitgroup ? await_zero(waitgroup, WAIT_TASK, deadline) : -EINVAL;
}

int weft_group_new(weft_group **handle, size_t limit)
{
	weft_context *context;

	if (!handle)
		return -EINVAL;
	*handle = NULL;
	int error = weft_context_new(&context, weft_context_current(), NEVER);

	if (error)
		return error;
	if (!(*handle = program_alloc(sizeof(**handle)))) {
		weft_context_free(context);
		return -ENOMEM;
	}
	**handle = (weft_group){ .limit = limit ? limit : SIZE_MAX, .context = context };
	return 0;
}

void weft_group_free(weft_group *group)
{
	if (!group)
		return;
	weft_context_cancel(group->context, -ECANCELED);
	await_zero(&group->unfinished, WAIT_TASK | UNCANCELLABLE, NEVER);
	weft_context_free(group->context);
	program_free(group);
}

/* A task has ended, or has failed to start: gives its place to the first in the queue. */
static void vacate(weft_group *group, int error)
{
	do {
		int none = 0;

		if (error && CAS(&group->error, &none, error))
			weft_context_cancel(group->context, error);
		mutex_lock(&group->unfinished.lock);
		struct job *next = group->first_queued;

		if (next)
			group->first_queued = next->next;
		/* Unless there is a next task, the group may be freed from here on. */
		count_down_and_unlock(&group->unfinished);
		error = next ? task_start(CONTAINER_OF(next, weft_task, job)) : 0;
	} while (error);
}

static void run_grouped(struct job *job)
{
	weft_task *task = task_enter(job);
	weft_group *group = task->group;
	int error = task->function.grouped(task->argument);

	task_leave(task);
	program_free(task);
	vacate(group, error);
}

/* Counts the task in. False if it has to wait for a place. */
static bool admit(weft_group *group, struct job *job)
{
	mutex_lock(&group->unfinished.lock);
	bool has_place = group->unfinished.count++ < group->limit;

	if (!has_place) {
		*(group->first_queued ? &group->last_queued->next : &group->first_queued) = job;
		group->last_queued = job;
	}
	mutex_unlock(&group->unfinished.lock);
	return has_place;
}

int weft_group_spawn(weft_group *group, weft_group_function *function, void *argument,
		     const struct weft_options *options)
{
	weft_task *task;

	if (!group || !function || (options && options->context))
		return -EINVAL;
	int error = task_new(&task, run_grouped, argument, options);

	if (error)
		return error;
	task->function.grouped = function;
	task->group = group;
	task->context = context_keep(group->context);
	if (admit(group, &task->job) && (error = task_start(task)))
		vacate(group, 0);
	return error;
}

int weft_group_wait(weft_group *group, int64_t deadline)
{
	int error = group ? await_zero(&group->unfinished, WAIT_TASK, deadline) : -EINVAL;

	return error ? error : LOAD(&group->error, relaxed);
}

weft_context *weft_group_context(weft_group *group)
{
	return group ? group->context : NULL;
}
