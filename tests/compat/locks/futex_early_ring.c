/* A ring from before the first thread costs waiting threads no kernel threads, until it is given a
 * futex operation. That finds them all. One that was given its own earlier is not missed. */
#include "../start/int80.h"
#include "futex_ring.h"
#include "kernel_threads.h"

enum { CROWD = 200 };
static unsigned word, other_word;

static void *wait_once(void *unused)
{
	EQ(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, NULL), 0);
	return unused;
}

static void start_crowd(pthread_t *crowd)
{
	for (int i = 0; i < CROWD; i++)
		crowd[i] = start(wait_once, 0);
	while (syscall(SYS_futex, &word, FUTEX_REQUEUE_PRIVATE, 0, CROWD, &word) < CROWD)
		sleep_ms(1);
}

static void wake_crowd(long flags)
{
	static pthread_t crowd[CROWD];

	layout.flags = flags;
	need(open_ring(), "io_uring");
	start_crowd(crowd);
	submit(IORING_OP_NOP, NULL, 0);
	EQ(completion(), 0);
	if (getenv("WEFT_REQUIRE") && !leases_are_forced() && !(flags & IORING_SETUP_SQPOLL))
		CHECK(count_kernel_threads(), <, CROWD / 2);
	submit(OP_FUTEX_WAKE, &word, CROWD);
	EQ(completion(), CROWD);
	for (int i = 0; i < CROWD; i++)
		join(crowd[i]);
}

static void *wake_other(void *unused __attribute__((unused)))
{
	return (void *)syscall(SYS_futex, &other_word, FUTEX_WAKE_PRIVATE, 1);
}

/* What comes to lie where a ring was is no submission. */
static void reuse_memory(long flags)
{
	need(open_ring(), "io_uring");
	join(start(wake_other, 0));
	OK(munmap(entries, sizeof(*entries)));
	EQ(mmap(entries, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
		0),
	   entries);
	memset(entries, OP_FUTEX_WAIT, 4096);
	wake_crowd(flags);
}

static void wait_before_threads(long unused __attribute__((unused)))
{
	need(open_ring(), "io_uring");
	submit(OP_FUTEX_WAKE, &other_word, 1);
	need(completion() >= 0, "futex operations in io_uring");
	submit(OP_FUTEX_WAIT, &other_word, 0);
	entries[0] = (struct io_uring_sqe){ 0 };
	EQ(join(start(wake_other, 0)), 1);
	EQ(completion(), 0);
}

static void submit_with_32_bit_call(long unused __attribute__((unused)))
{
	static pthread_t crowd[CROWD];

	need_32_bit_calls();
	need(open_ring(), "io_uring");
	start_crowd(crowd);
	prepare(OP_FUTEX_WAKE, &word, CROWD);
	EQ(call32(SYS_io_uring_enter, ring, 1, 0, 0, 0), 1); /* it has one number in both tables */
	EQ(completion(), CROWD);
	for (int i = 0; i < CROWD; i++)
		join(crowd[i]);
}

int main(void)
{
	int failed = fails_apart("used", wait_before_threads, 0); /* first, since it may skip */

	return failed || fails_apart("plain", wake_crowd, 0) ||
	       fails_apart("unmapped", reuse_memory, 0) ||
	       fails_apart("wide", wake_crowd, IORING_SETUP_SQE128) ||
	       fails_apart("polled", wake_crowd, IORING_SETUP_SQPOLL) ||
	       fails_apart("32-bit", submit_with_32_bit_call, 0); /* last, since it may skip */
}
