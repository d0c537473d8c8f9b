/* An await only notes what it asks for, and returns. The wait begins after the function is off the
 * stack, and the coroutine is queued again by whichever comes second: the worker that has listed
 * the last offer, or whoever finishes the choice. */
#include "api/coro.h"

#include <poll.h>

#include "api/context.h"
#include "api/task.h"

enum request { REQUEST_NONE, REQUEST_ONE, REQUEST_MANY, REQUEST_SLEEP };

_Static_assert(sizeof(weft_coro) <= 208, "with a small frame and malloc's word, 240 bytes");

PER_ACTIVATION_TABLE struct coro_register coro_registers[CORO_REGISTERS];

/* From an await to the wait that follows it on the same worker. */
static THREAD_LOCAL int64_t requested_deadline;

static struct select_case *cases_of(weft_coro *coro)
{
	return coro->request == REQUEST_MANY ? coro->many : &coro->one;
}

static void *frame_of(weft_coro *coro)
{
	return (char *)coro->tail + (coro->job.is_named ? THREAD_NAME_BYTES : 0);
}

/* By page, since neighbours mostly come from one thread. */
static struct coro_register *register_of(const weft_coro *coro)
{
	return &coro_registers[(uintptr_t)coro / PAGE_BYTES % CORO_REGISTERS];
}

static void set_registered(weft_coro *coro, bool registered)
{
	struct coro_register *place = register_of(coro);

	mutex_lock(&place->lock);
	if (registered)
		list_append(&place->coroutines, &coro->link);
	else if (coro->era == LOAD(&program_era, relaxed))
		list_remove(&place->coroutines, &coro->link);
	mutex_unlock(&place->lock);
}

void coro_finish_wait(struct choice *choice)
{
	struct job *job = &CONTAINER_OF(choice, weft_coro, choice)->job;

	if (!EXCHANGE(&choice->finished, true, acq_rel))
		return;
	STORE(&job->activity, CORO_READY, relaxed);
	workers_submit(job);
}

static void give_up(weft_coro *coro, int error)
{
	if (choice_claim(&coro->choice))
		choice_finish(&coro->choice, NULL, error);
}

static int64_t time_out(struct alarm *alarm)
{
	give_up(CONTAINER_OF(alarm, weft_coro, alarm), -ETIMEDOUT);
	return NEVER;
}

static enum wait_reason reason_of(const weft_coro *coro)
{
	if (coro->request != REQUEST_ONE)
		return coro->request == REQUEST_SLEEP ? WAIT_SLEEP : WAIT_SELECT;
	switch (coro->one.kind) {
	case CASE_NEVER:
		return WAIT_SLEEP;
	case CASE_SEND:
	case CASE_RECV:
		return WAIT_CHANNEL;
	case CASE_DESCRIPTOR:
		return coro->one.events == POLLIN ? WAIT_READ : WAIT_WRITE;
	case CASE_CANCELLED:
		return WAIT_SELECT;
	default:
		return WAIT_TASK;
	}
}

/* False if the coroutine has to wait, and then it is no longer the caller's. */
static bool begin_wait(weft_coro *coro, int64_t deadline)
{
	coro->choice = (struct choice){ 0 };
	int result = select_begin(cases_of(coro), coro->count, &coro->choice, deadline);

	coro->is_listed = result == SELECT_LISTED;
	if (!coro->is_listed) {
		coro->choice.result = result;
		return true;
	}
	if (coro->context)
		context_heed(coro->context, &coro->on_cancel, &coro->choice);
	int error = deadline == NEVER ? 0 : alarm_set(&coro->alarm, deadline, time_out);

	if (error)
		give_up(coro, error);
	STORE(&coro->job.activity, CORO_PARKED + reason_of(coro), relaxed);
	return EXCHANGE(&coro->choice.finished, true, acq_rel);
}

static int end_wait(weft_coro *coro)
{
	struct choice *choice = &coro->choice;
	int result = choice->result;

	if (coro->is_listed) {
		alarm_cancel(&coro->alarm);
		if (coro->context && context_stop_heeding(coro->context, &coro->on_cancel))
			result = -ECANCELED;
		result = select_end(cases_of(coro), coro->count, choice, result);
	}
	if (coro->request == REQUEST_SLEEP && result == -ETIMEDOUT)
		return 0;
	return coro->request == REQUEST_ONE && !result ? coro->one.result : result;
}

/* A context that the function enters lasts across its awaits. */
static int take_step(weft_coro *coro)
{
	STORE(&coro->job.activity, CORO_RUNNING, relaxed);
	context_switch_to(coro->context);
	int error = coro->function(coro, frame_of(coro));
	weft_context *entered = weft_context_current(), *earlier = coro->context;

	if (unlikely(entered != earlier)) {
		coro->context = context_keep(entered);
		weft_context_free(earlier);
	}
	context_switch_to(NULL);
	order_before(&coro->job);
	return error;
}

void coro_run(struct job *job)
{
	static const char default_name[THREAD_NAME_BYTES] = "weft-coroutine";
	weft_coro *coro = CONTAINER_OF(job, weft_coro, job);
	int error;

	order_after(job);
	program_set_name(job->is_named ? (const char *)coro->tail : default_name);
	for (;;) {
		if (coro->request != REQUEST_NONE)
			coro->choice.result = end_wait(coro);
		coro->request = REQUEST_NONE;
		error = take_step(coro);
		if (coro->request == REQUEST_NONE)
			break;
		if (!begin_wait(coro, requested_deadline))
			return;
	}
	set_registered(coro, false);
	weft_context_free(coro->context);
	future_settle(&coro->future, error);
}

int weft_coro_spawn_with(weft_future **future, weft_coro_function *function, const void *frame,
			 size_t frame_size, const struct weft_options *options)
{
	bool is_valid = function && (frame || !frame_size) &&
			(!options ||
			 (options_are_valid(options) && !options->stack_size && !options->node));
	size_t name_size = options && options->name ? THREAD_NAME_BYTES : 0;
	int error = is_valid ? workers_prepare() : -EINVAL;
	weft_coro *coro = NULL;

	if (!error && frame_size <= PTRDIFF_MAX)
		coro = program_alloc(sizeof(*coro) + name_size + frame_size);
	if (future)
		*future = coro ? &coro->future : NULL;
	if (!coro)
		return error ? error : -ENOMEM;
	*coro = (weft_coro){
		.future.abandoned = !future,
		.job = { .kind = JOB_STEP,
			 .generation = workers_next_generation(),
			 .is_named = name_size },
		.function = function,
		.context = options ? context_keep(options_context(options)) : NULL,
		.era = LOAD(&program_era, relaxed),
	};
	if (name_size)
		options_copy_name(options, (char *)coro->tail);
	if (frame_size)
		memcpy(frame_of(coro), frame, frame_size);
	set_registered(coro, true);
	order_before(&coro->job);
	workers_submit(&coro->job);
	return 0;
}

int weft_coro_spawn(weft_future **future, weft_coro_function *function, const void *frame,
		    size_t frame_size, weft_context *context)
{
	return weft_coro_spawn_with(future, function, frame, frame_size,
				    context ? &(struct weft_options){ .context = context } : NULL);
}

void weft_coro_set_value(weft_coro *coro, void *value)
{
	coro->future.value = value;
}

int weft_coro_place(weft_coro *coro)
{
	return coro->place;
}

int weft_coro_result(weft_coro *coro)
{
	return coro->choice.result;
}

static int request(weft_coro *coro, int place, enum request kind, size_t count, int64_t deadline)
{
	coro->place = place;
	coro->request = kind;
	coro->count = MIN(count, WEFT_SELECT_MAX + 1);
	requested_deadline = deadline;
	return 0;
}

int weft_coro_await(weft_coro *coro, int place, struct weft_case one_case, int64_t deadline)
{
	coro->one = *(struct select_case *)&one_case;
	return request(coro, place, REQUEST_ONE, 1, deadline);
}

int weft_coro_select(weft_coro *coro, int place, struct weft_case *cases, size_t count,
		     int64_t deadline)
{
	coro->many = (struct select_case *)cases;
	return request(coro, place, REQUEST_MANY, count, deadline);
}

int weft_coro_sleep(weft_coro *coro, int place, int64_t span)
{
	return request(coro, place, REQUEST_SLEEP, 0, weft_after(span));
}
