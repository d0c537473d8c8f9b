/* Random senders and receivers, of every kind, share random channels while their waits time out and
 * are cancelled. Every value must arrive exactly once, and in its sender's order on each channel.
 * Usage: properties [FIRST_SEED [SEEDS]] */
#include "cases.h"

enum { CHANNELS = 4, SENDERS = 8, RECEIVERS = 8, ACTORS = SENDERS + RECEIVERS, VALUES = 1500 };
enum kind { TASK, PTHREAD, BLOCKING_TASK, COROUTINE, KINDS };

struct message {
	long sender, number, check;
};

struct actor {
	unsigned seed;
	long index, next_number;
	long latest[CHANNELS][SENDERS];
	bool closed[CHANNELS];
	int open_count;
	struct message message;
	struct weft_case cases[CHANNELS + 1];
	int chosen_channels[CHANNELS], count;
	weft_context *alarm;
	pthread_t thread;
	enum kind kind;
	weft_future *future;
	weft_task *task;
};

static weft_chan *channels[CHANNELS];
static struct actor actors[ACTORS];
static atomic_uchar arrivals[SENDERS][VALUES];
static atomic_long timeouts, cancellations;
static atomic_bool stop_cancelling;
static unsigned first_seed = 1, seed_count = IS_SANITIZED ? 2 : 10;

static pthread_mutex_t epoch_lock = PTHREAD_MUTEX_INITIALIZER;
static weft_context *epoch; /* cancelled and replaced all the time */

static int draw(struct actor *a, int bound)
{
	return rand_r(&a->seed) % bound;
}

static bool is_sender(const struct actor *a)
{
	return a->index < SENDERS;
}

static bool has_work(const struct actor *a)
{
	return is_sender(a) ? a->next_number < VALUES : a->open_count;
}

static int64_t draw_deadline(struct actor *a)
{
	int choice = draw(a, 8);

	return choice > 2 ? WEFT_FOREVER : choice ? weft_after(draw(a, 30000)) : WEFT_NO_WAIT;
}

static weft_context *child_of_epoch(int64_t deadline)
{
	weft_context *context;

	pthread_mutex_lock(&epoch_lock);
	EQ(weft_context_new(&context, epoch, deadline), 0);
	pthread_mutex_unlock(&epoch_lock);
	return context;
}

/* A few channels, perhaps one of them twice, and a context whose cancelling is one more case. */
static void draw_cases(struct actor *a)
{
	a->message = (struct message){ a->index, a->next_number, a->index ^ ~a->next_number };
	a->count = 1 + draw(a, CHANNELS);
	for (int i = 0; i < a->count; i++) {
		int which = a->chosen_channels[i] = draw(a, CHANNELS);

		a->cases[i] = is_sender(a)     ? weft_case_send(channels[which], &a->message) :
			      a->closed[which] ? weft_case_recv(NULL, NULL) :
						 weft_case_recv(channels[which], &a->message);
	}
	a->alarm = child_of_epoch(draw(a, 8) ? WEFT_FOREVER : weft_after(draw(a, 100000)));
	a->cases[a->count] = weft_case_cancelled(a->alarm);
}

static void note_arrival(struct actor *a, int which)
{
	struct message *m = &a->message;

	CHECK(m->sender, <, SENDERS);
	EQ(m->check, m->sender ^ ~m->number);
	EQ(arrivals[m->sender][m->number]++, 0);
	CHECK(m->number, >=, a->latest[which][m->sender]);
	a->latest[which][m->sender] = m->number;
}

static void note_outcome(struct actor *a, int chosen)
{
	weft_context_free(a->alarm);
	if (chosen == -ETIMEDOUT) {
		timeouts++;
	} else if (chosen == -ECANCELED || OK(chosen) == a->count) {
		cancellations++;
	} else if (is_sender(a)) {
		EQ(a->cases[chosen].result, 0);
		a->next_number++;
	} else if (a->cases[chosen].result) {
		EQ(a->cases[chosen].result, -EPIPE);
		a->open_count -= !a->closed[a->chosen_channels[chosen]];
		a->closed[a->chosen_channels[chosen]] = true;
	} else {
		note_arrival(a, a->chosen_channels[chosen]);
	}
}

/* The first case as a plain call, with its outcome in the form that select gives. */
static int call_directly(struct actor *a)
{
	weft_chan *chan = channels[a->chosen_channels[0]];
	int result = is_sender(a) ? weft_chan_send(chan, &a->message, draw_deadline(a)) :
				    weft_chan_recv(chan, &a->message, draw_deadline(a));

	a->cases[0].result = result;
	return result == -EPIPE ? 0 : result;
}

static void *act(void *argument)
{
	for (struct actor *a = argument; has_work(a);) {
		draw_cases(a);
		EQ(weft_context_enter(a->alarm), 0);

		int chosen = draw(a, 2) ?
				     call_directly(a) :
				     weft_select(a->cases, a->count + draw(a, 2), draw_deadline(a));

		EQ(weft_context_enter(NULL), 0);
		note_outcome(a, chosen);
	}
	return NULL;
}

static int act_stackless(weft_coro *coro, void *frame)
{
	struct actor *a = *(struct actor **)frame;
	int chosen;

	WEFT_CORO_BEGIN(coro);
	while (has_work(a)) {
		draw_cases(a);
		WEFT_CORO_SELECT(coro, chosen, a->cases, a->count + 1, draw_deadline(a));
		note_outcome(a, chosen);
	}
	WEFT_CORO_END(coro);
	return 0;
}

static void *keep_cancelling(void *unused)
{
	while (!stop_cancelling) {
		weft_context *fresh = new_context(NULL);

		weft_sleep(100 * WEFT_MICROSECOND);
		pthread_mutex_lock(&epoch_lock);

		weft_context *old = epoch;

		epoch = fresh;
		pthread_mutex_unlock(&epoch_lock);
		weft_context_cancel(old, 0);
		weft_context_free(old);
	}
	return unused;
}

static void start_actor(struct actor *a)
{
	a->kind = draw(a, KINDS);
	if (a->kind == BLOCKING_TASK && draw(a, 4)) /* they are slow on a busy machine */
		a->kind = TASK;
	if (a->kind == PTHREAD)
		a->thread = start(act, (long)a);
	else if (a->kind == COROUTINE)
		EQ(weft_coro_spawn(&a->future, act_stackless, &a, sizeof(a), NULL), 0);
	else
		EQ((a->kind == TASK ? weft_spawn : weft_spawn_blocking)(&a->task, act, a, NULL), 0);
}

static void await_actor(struct actor *a)
{
	if (a->kind == PTHREAD)
		join(a->thread);
	else if (a->kind == COROUTINE)
		EQ(weft_await(a->future, NULL, WEFT_FOREVER), 0);
	else
		result_of(a->task);
	weft_future_free(a->future);
}

static void run_seed(unsigned seed)
{
	static const size_t capacities[] = { 0, 0, 1, 2, 7 };

	memset(arrivals, 0, sizeof(arrivals));
	for (int i = 0; i < CHANNELS; i++)
		channels[i] = new_chan(sizeof(struct message),
				       capacities[rand_r(&seed) % COUNT(capacities)]);
	for (int i = 0; i < ACTORS; i++) {
		actors[i] = (struct actor){ rand_r(&seed), i, .open_count = CHANNELS };
		start_actor(&actors[i]);
	}
	for (int i = 0; i < ACTORS; i++) {
		for (int j = 0; i == SENDERS && j < CHANNELS; j++)
			EQ(weft_chan_close(channels[j]), 0);
		await_actor(&actors[i]);
	}
	for (int i = 0; i < SENDERS * VALUES; i++)
		EQ(arrivals[i / VALUES][i % VALUES], 1);
	for (int i = 0; i < CHANNELS; i++)
		weft_chan_free(channels[i]);
}

static void run_seeds(void)
{
	epoch = new_context(NULL);

	weft_task *canceller = spawn(keep_cancelling, NULL);

	for (unsigned seed = first_seed; seed < first_seed + seed_count; seed++) {
		dprintf(STDOUT_FILENO, "seed %u\n", seed);
		run_seed(seed);
	}
	stop_cancelling = true;
	result_of(canceller);
	weft_context_free(epoch);
	dprintf(STDOUT_FILENO, "%ld timeouts, %ld cancellations\n", timeouts, cancellations);
	CHECK(timeouts, >, 0);
	CHECK(cancellations, >, 0);
}

int main(int argc, char **argv)
{
	if (argc > 1)
		first_seed = strtoul(argv[1], NULL, 10);
	if (argc > 2)
		seed_count = strtoul(argv[2], NULL, 10);
	run_case(&(struct test_case)CASE(run_seeds));
}
