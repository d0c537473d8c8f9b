/* Futex wakes and waits submitted to an io_uring meet those that threads make with the syscall.
 * Event loops built on liburing use them to hand work to a thread pool and to hear back from it. */
#include "futex_ring.h"
#include "skip.h"

enum { PATIENCE_MS = 1500 };
static unsigned word, other_word;

static void *waiter(void *arg)
{
	syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &(struct timespec){ 2, 0 });
	return arg;
}
static void *waker(void *arg)
{
	return (void *)syscall(SYS_futex, arg, FUTEX_WAKE_PRIVATE, 1);
}

static void early_ring(long unused __attribute__((unused)))
{
	need(open_ring(), "io_uring");
	submit(OP_FUTEX_WAKE, &word, 1);
	need(completion() >= 0, "futex operations in io_uring");

	pthread_t t = start(waiter, 0);
	long woken_by_ring = 0;
	for (long began = now_ms(); !woken_by_ring && now_ms() - began < PATIENCE_MS; sleep_ms(5)) {
		submit(OP_FUTEX_WAKE, &word, 1);
		woken_by_ring = completion();
	}
	join(t);

	submit(OP_FUTEX_WAIT, &other_word, 0);
	long woken_in_ring = join(start(waker, (long)&other_word));
	if (woken_by_ring + woken_in_ring != 2)
		dprintf(2, "the ring woke %ld, the thread woke %ld\n", woken_by_ring,
			woken_in_ring);
	EQ(woken_by_ring, 1);
	EQ(woken_in_ring, 1);
	EQ(completion(), 0);
}

/* The ring's very first operation finds a thread that is asleep. */
static void late_ring(long unused __attribute__((unused)))
{
	pthread_t t = start(waiter, 0);

	need(open_ring(), "io_uring");
	while (!syscall(SYS_futex, &word, FUTEX_REQUEUE_PRIVATE, 0, 1, &word))
		sleep_ms(1);
	submit(OP_FUTEX_WAKE, &word, 1);
	EQ(completion(), 1);
	join(t);
}

static _Atomic int may_leave;

static void *wait_for_leave(void *own_word)
{
	while (!may_leave)
		syscall(SYS_futex, own_word, FUTEX_WAIT_PRIVATE, 0, NULL);
	return NULL;
}

static void start_waiters(pthread_t *threads, int count, unsigned *futex)
{
	pthread_attr_t small;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 64 << 10);
	for (int i = 0; i < count; i++)
		EQ(pthread_create(&threads[i], &small, wait_for_leave, futex), 0);
	while (syscall(SYS_futex, futex, FUTEX_REQUEUE_PRIVATE, 0, count, futex) < count)
		sleep_ms(1);
}

/* The wake changes no word, and finds its thread behind a crowd of others. */
static void in_crowd(long polled)
{
	enum { MOST = 1040 };
	static pthread_t crowd[MOST];
	pthread_t last;

	layout.flags = polled ? IORING_SETUP_SQPOLL : 0;
	start_waiters(crowd, polled ? 40 : MOST, &other_word);
	need(open_ring(), "io_uring");
	if (polled)
		sleep_ms(100);
	else
		submit(OP_FUTEX_WAKE, &(unsigned){ 0 }, 1), EQ(completion(), 0);
	start_waiters(&last, 1, &word);
	may_leave = 1;
	submit(OP_FUTEX_WAKE, &word, 1);
	EQ(completion(), 1);
	join(last);
}

int main(void)
{
	return fails_apart("early ring", early_ring, 0) | fails_apart("late ring", late_ring, 0) |
	       fails_apart("crowd", in_crowd, 0) | fails_apart("polled ring", in_crowd, 1);
}
