#include "api/group.h"

#include "api/context.h"
#include "api/task.h"

PER_ACTIVATION struct group_register queueing_groups;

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
	int error = LOAD(&waitgroup->error, relaxed);
	struct list claimed = { 0 };

	order_before(waitgroup);
	if (!--waitgroup->count)
		offers_claim_all(&waitgroup->offers, &claimed);
	mutex_unlock(&waitgroup->lock);
	offers_finish_all(&claimed, error);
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

bool waitgroup_is_zero_locked(weft_waitgroup *waitgroup, int *result)
{
	ASSERT_MUTEX_HELD(&waitgroup->lock);
	if (waitgroup->count)
		return false;
	order_after(waitgroup);
	*result = LOAD(&waitgroup->error, relaxed);
	return true;
}

static int await_zero(weft_waitgroup *waitgroup, unsigned reason, int64_t deadline)
{
	int result;

	mutex_lock(&waitgroup->lock);
	if (waitgroup_is_zero_locked(waitgroup, &result)) {
		mutex_unlock(&waitgroup->lock);
		return result;
	}
	result = offer_and_wait(&waitgroup->lock, &waitgroup->offers, NULL, reason, deadline);
	if (!result || result == LOAD(&waitgroup->error, relaxed))
		order_after(waitgroup);
	return result;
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

static void enqueue_locked(weft_group *group, struct job *job)
{
	ASSERT_MUTEX_HELD(&group->unfinished.lock);
	if (!group->first_queued) {
		mutex_lock(&queueing_groups.lock);
		list_append(&queueing_groups.groups, &group->link);
		mutex_unlock(&queueing_groups.lock);
	}
	*(group->first_queued ? &group->last_queued->next : &group->first_queued) = job;
	group->last_queued = job;
}

static struct job *dequeue_locked(weft_group *group)
{
	ASSERT_MUTEX_HELD(&group->unfinished.lock);
	struct job *job = group->first_queued;

	if (job && !(group->first_queued = job->next)) {
		mutex_lock(&queueing_groups.lock);
		list_remove(&queueing_groups.groups, &group->link);
		mutex_unlock(&queueing_groups.lock);
	}
	return job;
}

static void note_error(weft_group *group, int error)
{
	int none = 0;

	order_before(&group->unfinished.error);
	if (CAS(&group->unfinished.error, &none, error))
		weft_context_cancel(group->context, error);
}

/* A task has ended, or has failed to start: gives its place to the first in the queue, or else to a
 * parked spawner. */
static void vacate(weft_group *group, int error)
{
	do {
		if (error)
			note_error(group, error);
		mutex_lock(&group->unfinished.lock);
		struct job *next = dequeue_locked(group);
		struct offer *spawner = next ? NULL : offers_claim_first(&group->spawners);

		group->unfinished.count += spawner != NULL;
		/* Unless there is a next task, the group may be freed from here on. */
		count_down_and_unlock(&group->unfinished);
		offer_finish(spawner, 0);
		error = next ? task_start(CONTAINER_OF(next, weft_task, job)) : 0;
	} while (error);
}

void group_run_task(weft_task *task)
{
	weft_group *group = task->group;

	if (checks_races() && group->limit == 1) /* each task follows the one before */
		order_after(&group->unfinished);
	int error = task->function.grouped(task->argument);

	task_leave(task);
	program_free(task);
	vacate(group, error);
}

enum { QUEUED = 1 };

/* Counts the task in. Returns 0 if it has a place, QUEUED, or the error of a wait for a place. */
static int admit(weft_group *group, struct job *job, bool parks)
{
	mutex_lock(&group->unfinished.lock);
	bool has_place = group->unfinished.count < group->limit;

	if (!has_place && parks)
		return offer_and_wait(&group->unfinished.lock, &group->spawners, NULL, WAIT_TASK,
				      NEVER);
	group->unfinished.count++;
	if (!has_place)
		enqueue_locked(group, job);
	mutex_unlock(&group->unfinished.lock);
	return has_place ? 0 : QUEUED;
}

int weft_group_spawn(weft_group *group, weft_group_function *function, void *argument,
		     const struct weft_options *options)
{
	weft_task *task;

	if (!group || !function ||
	    (options && (options->context || options->flags & WEFT_INHERIT_CONTEXT)))
		return -EINVAL;
	int result = task_new(&task, JOB_GROUPED, argument, options);

	if (result)
		return result;
	task->function.grouped = function;
	task->group = group;
	task->context = context_keep(group->context);
	result = admit(group, &task->job, options && options->flags & WEFT_PARK_AT_LIMIT);
	if (result < 0)
		task_discard(task);
	else if (result != QUEUED && (result = task_start(task)))
		vacate(group, 0);
	return MIN(result, 0);
}

int weft_group_wait(weft_group *group, int64_t deadline)
{
	return group ? await_zero(&group->unfinished, WAIT_TASK, deadline) : -EINVAL;
}

int weft_group_error(weft_group *group)
{
	/* Acquire pairs with note_error(). */
	int error = group ? LOAD(&group->unfinished.error, acquire) : -EINVAL;

	if (error && group)
		order_after(&group->unfinished.error);
	return error;
}

weft_context *weft_group_context(weft_group *group)
{
	return group ? group->context : NULL;
}
