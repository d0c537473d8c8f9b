/* Channels, semaphores and select. */
#include <sys/socket.h>

#include "cases.h"

static void *send_seven(void *chan)
{
	return (void *)(long)weft_chan_send(chan, &(long){ 7 }, WEFT_FOREVER);
}

static void *receive(void *chan)
{
	long value, error = weft_chan_recv(chan, &value, WEFT_FOREVER);

	return (void *)(error ? error : value);
}

static void an_unbuffered_send_waits_for_its_receiver(void)
{
	weft_chan *chan = new_chan(sizeof(long), 0);
	weft_task *sender = spawn(send_seven, chan);

	EQ(weft_join(sender, NULL, SOON), -ETIMEDOUT);
	EQ(weft_chan_length(chan), 0);
	EQ(join(start(receive, (long)chan)), 7);
	EQ(result_of(sender), 0);
	EQ(weft_chan_send(chan, &(long){ 1 }, SOON), -ETIMEDOUT);
	EQ(weft_chan_recv(chan, NULL, WEFT_NO_WAIT), -ETIMEDOUT);
	weft_chan_free(chan);
}

static void elements_of_any_size_go_round_the_buffer(void)
{
	for (size_t size = 0; size < 200; size++) {
		weft_chan *chan = new_chan(size, 3);
		unsigned char sent[201], got[201];

		for (int i = 0; i < 10; i++) {
			memset(sent, i + 1, sizeof(sent));
			EQ(weft_chan_send(chan, sent, WEFT_NO_WAIT), 0);
			if (i < 2)
				continue;
			EQ(weft_chan_length(chan), 3);
			EQ(weft_chan_send(chan, sent, WEFT_NO_WAIT), -ETIMEDOUT);
			memset(got, 0, sizeof(got));
			EQ(weft_chan_recv(chan, got, WEFT_NO_WAIT), 0);
			for (size_t j = 0; j <= size; j++)
				EQ(got[j], j < size ? i - 1 : 0);
		}
		weft_chan_free(chan);
	}
}

static void close_wakes_everyone_and_keeps_the_buffer(void)
{
	weft_chan *full = new_chan(sizeof(long), 1), *empty = new_chan(sizeof(long), 1);
	weft_task *tasks[20];

	EQ(send_seven(full), 0);
	for (size_t i = 0; i < COUNT(tasks); i++)
		tasks[i] = i % 2 ? spawn(send_seven, full) : spawn(receive, empty);
	let_others_park();
	EQ(weft_chan_close(full), 0);
	EQ(weft_chan_close(empty), 0);
	for (size_t i = 0; i < COUNT(tasks); i++)
		EQ(result_of(tasks[i]), -EPIPE);
	EQ(weft_chan_close(full), -EPIPE);
	EQ(receive(full), 7);
	EQ(receive(full), -EPIPE);
	EQ(send_seven(full), -EPIPE);
	weft_chan_free(full);
	weft_chan_free(empty);
}

static void null_is_never_ready(void)
{
	struct weft_case cases[] = { weft_case_send(NULL, ""),	  weft_case_recv(NULL, NULL),
				     weft_case_await(NULL, NULL), weft_case_cancelled(NULL),
				     weft_case_readable(-1),	  weft_case_acquire(NULL),
				     weft_case_group(NULL),	  weft_case_waitgroup(NULL),
				     weft_case_timer(NULL),	  { 0 } };
	int64_t deadline = SOON;

	EQ(weft_chan_send(NULL, "", deadline), -ETIMEDOUT);
	CHECK(weft_now(), >=, deadline);
	EQ(weft_chan_recv(NULL, NULL, SOON), -ETIMEDOUT);
	EQ(weft_select(cases, COUNT(cases), SOON), -ETIMEDOUT);
}

static void bad_arguments_are_refused(void)
{
	static struct weft_case many[WEFT_SELECT_MAX + 1];
	weft_chan *chan;

	EQ(weft_chan_new(&chan, SIZE_MAX / 2, 3), -ENOMEM);
	EQ(weft_chan_new(&chan, 1, SIZE_MAX), -ENOMEM);
	EQ(weft_chan_new(NULL, 1, 1), -EINVAL);
	EQ(weft_chan_close(NULL), -EINVAL);
	chan = new_chan(1, 1);
	EQ(weft_chan_send(chan, NULL, WEFT_FOREVER), -EINVAL);
	EQ(weft_select(many, COUNT(many), WEFT_FOREVER), -EINVAL);
	EQ(weft_select(NULL, 1, WEFT_FOREVER), -EINVAL);
	many[0] = weft_case_readable(0);
	many[1] = weft_case_send(chan, NULL);
	EQ(weft_select(many, 2, WEFT_FOREVER), -EINVAL);
	weft_chan_free(chan);
}

static void select_is_fair(void)
{
	weft_chan *closed = new_chan(0, 0), *idle = new_chan(0, 0);
	struct weft_case cases[] = { weft_case_recv(idle, NULL), weft_case_recv(idle, NULL),
				     weft_case_recv(closed, NULL), weft_case_send(closed, NULL),
				     weft_case_recv(closed, NULL) };
	int counts[COUNT(cases)] = { 0 };

	weft_chan_close(closed);
	for (int i = 0; i < 30000; i++)
		counts[OK(weft_select(cases, COUNT(cases), WEFT_NO_WAIT))]++;
	for (size_t i = 2; i < COUNT(cases); i++) {
		CHECK(abs(counts[i] - 10000), <, 1000); /* twelve standard deviations */
		EQ(cases[i].result, -EPIPE);
	}
	weft_chan_free(closed);
	weft_chan_free(idle);
}

static void select_does_not_meet_itself(void)
{
	weft_chan *chan = new_chan(sizeof(long), 0);
	long in = 0, out = 5;
	struct weft_case cases[] = { weft_case_send(chan, &out), weft_case_recv(chan, &in) };

	EQ(weft_select(cases, 2, SOON), -ETIMEDOUT);

	weft_task *task = spawn(receive, chan);

	EQ(weft_select(cases, 2, WEFT_FOREVER), 0);
	EQ(result_of(task), 5);
	task = spawn(send_seven, chan);
	EQ(weft_select(cases, 2, WEFT_FOREVER), 1);
	EQ(in, 7);
	EQ(result_of(task), 0);
	weft_chan_free(chan);
}

static void select_takes_its_most_cases(void)
{
	static struct weft_case cases[WEFT_SELECT_MAX];
	static weft_chan *chans[WEFT_SELECT_MAX];

	for (size_t i = 0; i < COUNT(cases); i++)
		chans[i] = new_chan(sizeof(long), 0);
	for (size_t i = 0; i < COUNT(cases); i++)
		cases[i] = weft_case_recv(chans[i * 77 % COUNT(chans)], NULL);
	for (size_t i = 0; i < COUNT(cases); i += 31) {
		weft_task *sender = spawn(send_seven, chans[i * 77 % COUNT(chans)]);

		EQ(weft_select(cases, COUNT(cases), WEFT_FOREVER), i);
		EQ(result_of(sender), 0);
	}
	for (size_t i = 0; i < COUNT(cases); i++)
		weft_chan_free(chans[i]);
}

static void *await_readable(void *fd)
{
	struct weft_case readable = weft_case_readable((int)(long)fd);

	EQ(weft_select(&readable, 1, WEFT_FOREVER), 0);
	return (void *)(long)readable.result;
}

static void *drain_later(void *fd)
{
	char block[4096];

	let_others_park();
	while (recv((int)(long)fd, block, sizeof(block), MSG_DONTWAIT) > 0)
		continue;
	return NULL;
}

static void select_watches_descriptors(void)
{
	char block[4096] = "";
	int pair[2];

	for (int round = 0; round < 3; round++) { /* the same numbers, for other files */
		OK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));

		struct weft_case cases[] = { weft_case_readable(pair[0]),
					     weft_case_writable(pair[0]) };
		weft_task *readers[] = { spawn(await_readable, (void *)(long)pair[0]),
					 spawn(await_readable, (void *)(long)pair[0]) };

		EQ(weft_select(cases, 2, WEFT_NO_WAIT), 1);
		while (send(pair[0], block, sizeof(block), MSG_DONTWAIT) > 0)
			continue;
		EQ(weft_select(cases, 2, SOON), -ETIMEDOUT);

		weft_task *drainer = spawn(drain_later, (void *)(long)pair[1]);

		EQ(weft_select(cases, 2, WEFT_FOREVER), 1);
		result_of(drainer);
		EQ(weft_join(readers[0], NULL, WEFT_NO_WAIT), -ETIMEDOUT);
		OK(close(pair[1]));
		EQ(result_of(readers[0]), 0);
		EQ(result_of(readers[1]), 0);
		OK(close(pair[0]));
		EQ(await_readable((void *)(long)pair[0]), -EBADF);
	}
	EQ(await_readable((void *)(long)OK(open("/proc/self/exe", O_RDONLY))), 0);
}

static void a_crowd_shares_a_descriptor(void)
{
	static weft_task *crowd[CROWD(500)];
	int quiet[2], loud[2];

	OK(pipe(quiet));
	OK(pipe(loud));
	for (size_t i = 0; i < COUNT(crowd); i++)
		crowd[i] = spawn(await_readable, (void *)(long)(i % 2 ? quiet : loud)[0]);
	let_others_park();
	put(loud[1], 'x');
	for (size_t i = 0; i < COUNT(crowd); i += 2)
		EQ(result_of(crowd[i]), 0);
	for (size_t i = 1; i < COUNT(crowd); i += 2)
		EQ(weft_join(crowd[i], NULL, WEFT_NO_WAIT), -ETIMEDOUT);
	OK(close(quiet[1]));
	for (size_t i = 1; i < COUNT(crowd); i += 2)
		EQ(result_of(crowd[i]), 0);
	EQ(await_readable((void *)INT32_MAX), -EBADF);
}

static void *release_later(void *sem)
{
	let_others_park();
	return (void *)(long)weft_sem_release(sem);
}

static void select_takes_a_permit_only_if_chosen(void)
{
	weft_sem *first, *second;

	EQ(weft_sem_new(&first, 1), 0);
	EQ(weft_sem_new(&second, 1), 0);
	struct weft_case cases[] = { weft_case_acquire(first), weft_case_acquire(second) };
	int chosen = OK(weft_select(cases, 2, WEFT_NO_WAIT));

	EQ(weft_select(cases, 2, WEFT_NO_WAIT), 1 - chosen);
	EQ(weft_select(cases, 2, SOON), -ETIMEDOUT);
	weft_task *releaser = spawn(release_later, second);

	EQ(weft_select(cases, 2, WEFT_FOREVER), 1);
	EQ(result_of(releaser), 0);
	weft_sem_free(first);
	weft_sem_free(second);
}

static void *await_tick(void *timer)
{
	return (void *)(long)weft_timer_wait(timer, WEFT_FOREVER);
}

static void a_timer_ticks_once_and_can_be_reset(void)
{
	int64_t due = SOON;
	weft_timer *timer;

	EQ(weft_timer_new(&timer, due, -1), -EINVAL);
	EQ(weft_timer_new(&timer, due, 0), 0);
	struct weft_case tick = weft_case_timer(timer);

	EQ(weft_select(&tick, 1, WEFT_FOREVER), 0);
	CHECK(weft_now(), >=, due);
	EQ(weft_select(&tick, 1, SOON), -ETIMEDOUT);
	EQ(weft_timer_reset(timer, WEFT_NO_WAIT, 0), 0);
	EQ(weft_timer_wait(timer, WEFT_NO_WAIT), 0);
	EQ(weft_timer_reset(timer, WEFT_NO_WAIT, 0), 0);
	EQ(weft_timer_reset(timer, WEFT_FOREVER, 0), 0);
	weft_task *waiter = spawn(await_tick, timer);

	EQ(weft_join(waiter, NULL, SOON), -ETIMEDOUT);
	EQ(weft_timer_reset(timer, SOON, 0), 0);
	EQ(result_of(waiter), 0);
	weft_timer_free(timer);
}

static void a_ticker_is_never_early(void)
{
	int64_t first = SOON;
	weft_timer *ticker;

	EQ(weft_timer_new(&ticker, first, WEFT_MILLISECOND), 0);
	for (int i = 0; i < 20; i++) {
		EQ(weft_timer_wait(ticker, WEFT_FOREVER), 0);
		CHECK(weft_now(), >=, first + i * WEFT_MILLISECOND);
	}
	EQ(weft_timer_reset(ticker, INT64_MIN, 1), 0);
	for (int i = 0; i < 20; i++)
		EQ(weft_timer_wait(ticker, WEFT_FOREVER), 0);
	EQ(weft_timer_reset(ticker, weft_now() - WEFT_SECOND, WEFT_FOREVER), 0);
	EQ(weft_timer_wait(ticker, WEFT_NO_WAIT), 0);
	EQ(weft_timer_wait(ticker, SOON), -ETIMEDOUT);
	weft_timer_free(ticker);
}

static void semaphores_count(void)
{
	weft_sem *sem;

	EQ(weft_sem_new(&sem, 1), 0);
	EQ(weft_sem_release(sem), 0);
	EQ(weft_sem_acquire(sem, WEFT_NO_WAIT), 0);
	EQ(weft_sem_acquire(sem, WEFT_NO_WAIT), 0);
	EQ(weft_sem_acquire(sem, SOON), -ETIMEDOUT);
	weft_sem_free(sem);
	EQ(weft_sem_new(&sem, SIZE_MAX), 0);
	EQ(weft_sem_release(sem), -EOVERFLOW);
	EQ(weft_sem_acquire(sem, WEFT_NO_WAIT), 0);
	EQ(weft_sem_release(sem), 0);
	weft_sem_free(sem);
}

RUN_CASES(CASE(an_unbuffered_send_waits_for_its_receiver),
	  CASE(elements_of_any_size_go_round_the_buffer),
	  CASE(close_wakes_everyone_and_keeps_the_buffer), CASE(null_is_never_ready),
	  CASE(bad_arguments_are_refused), CASE(select_is_fair), CASE(select_does_not_meet_itself),
	  CASE(select_takes_its_most_cases), CASE(select_watches_descriptors),
	  CASE(a_crowd_shares_a_descriptor), CASE(select_takes_a_permit_only_if_chosen),
	  CASE(a_timer_ticks_once_and_can_be_reset), CASE(a_ticker_is_never_early),
	  CASE(semaphores_count))
