/* An await only notes what it asks for, and returns. The wait begins after the function is off the
 * stack, and the coroutine is queued again by whichever comes second: the worker that has listed
 * the last offer, or whoever finishes the choice. */
#include "api/coro.h"

#include "api/context.h"
#include "api/future.h"
#include "api/select.h"
#include "api/worker.h"

enum request { REQUEST_NONE, REQUEST_ONE, REQUEST_MANY, REQUEST_SLEEP };

struct weft_coro {
	weft_future future;
	struct job job;
	weft_coro_function *function;
	weft_context *context;
	struct choice choice;
	int place;
	uint16_t count;
	uint8_t request;
	bool is_listed;
	union {
		struct select_case one;
		struct select_case *many;
	};
	struct offer on_cancel;
	struct alarm alarm;
	max_align_t frame[];
};

_Static_assert(sizeof(weft_coro) <= 224, "with a small frame and malloc's word, 256 bytes");

/* From an await to the wait that follows it on the same worker. */
static THREAD_LOCAL int64_t requested_deadline;

static struct select_case *cases_of(weft_coro *coro)
{
	return coro->request == REQUEST_MANY ? coro->many : &coro->one;
}

void coro_finish_wait(struct choice *choice)
{
	if (EXCHANGE(&choice->finished, true, acq_rel))
		workers_submit(&CONTAINER_OF(choice, weft_coro, choice)->job);
}

static void give_up(weft_coro *coro, int error)
{
	if (choice_claim(&coro->choice))
		choice_finish(&coro->choice, NULL, error);
}

static void time_out(struct alarm *alarm)
{
	give_up(CONTAINER_OF(alarm, weft_coro, alarm), -ETIMEDOUT);
}

static void heed_context(weft_coro *coro)
{
	weft_context *context = coro->context;

	mutex_lock(&context->lock);
	bool cancelled = weft_context_cause(context);

	offer_list(&context->offers, &coro->on_cancel, &coro->choice, NULL);
	mutex_unlock(&context->lock);
	if (cancelled)
		give_up(coro, -ECANCELED);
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
		heed_context(coro);
	int error = deadline == NEVER ? 0 : alarm_set(&coro->alarm, deadline, time_out);

	if (error)
		give_up(coro, error);
	return EXCHANGE(&coro->choice.finished, true, acq_rel);
}

static int end_wait(weft_coro *coro)
{
	struct choice *choice = &coro->choice;
	int result = choice->chosen == &coro->on_cancel ? -ECANCELED : choice->result;

	if (coro->is_listed) {
		alarm_cancel(&coro->alarm);
		if (coro->context)
			offer_withdraw(&coro->context->lock, &coro->context->offers,
				       &coro->on_cancel);
		result = select_end(cases_of(coro), coro->count, choice, result);
	}
	if (coro->request == REQUEST_SLEEP && result == -ETIMEDOUT)
		return 0;
	return coro->request == REQUEST_ONE && !result ? coro->one.result : result;
}

static void run_coro(struct job *job)
{
	static const char name[THREAD_NAME_BYTES] = "weft-coroutine";
	weft_coro *coro = CONTAINER_OF(job, weft_coro, job);
	int error;

	program_set_name(name);
	for (;;) {
		if (coro->request != REQUEST_NONE)
			coro->choice.result = end_wait(coro);
		coro->request = REQUEST_NONE;
		context_switch_to(coro->context);
		error = coro->function(coro, coro->frame);
		context_switch_to(NULL);
		if (coro->request == REQUEST_NONE)
			break;
		if (!begin_wait(coro, requested_deadline))
			return;
	}
	weft_context_free(coro->context);
	future_settle(&coro->future, error);
}

int weft_coro_spawn(weft_future **future, weft_coro_function *function, const void *frame,
		    size_t frame_size, weft_context *context)
{
	int error = !function || (frame_size && !frame) ? -EINVAL : workers_prepare();
	weft_coro *coro = NULL;

	if (!error && frame_size <= PTRDIFF_MAX)
		coro = program_alloc(sizeof(*coro) + frame_size);
	if (future)
		*future = coro ? &coro->future : NULL;
	if (!coro)
		return error ? error : -ENOMEM;
	*coro = (weft_coro){
		.future.abandoned = !future,
		.job = { .run = run_coro, .generation = workers_next_generation() },
		.function = function,
		.context = context_keep(context),
	};
	if (frame_size)
		memcpy(coro->frame, frame, frame_size);
	workers_submit(&coro->job);
	return 0;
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
