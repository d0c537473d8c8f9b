/* Threads compute, and then wait for long in one call. weft lends each a kernel thread, and takes
 * that back in the middle of the call, which must go on as if nothing had happened. */
#include "files.h"

#include <sys/epoll.h>

enum { LARGE = 1 << 20, COMPUTE_MS = 15, WAIT_MS = 700 };

static atomic_int computed, returned;

static void compute(void)
{
	while (clock_ms(CLOCK_THREAD_CPUTIME_ID) < COMPUTE_MS)
		for (volatile int i = 0; i < 100000; i++)
			continue;
	computed++;
}

static void *end_with(long result)
{
	returned++;
	return (void *)result;
}

static void *write_all(void *fd)
{
	char *bytes = patterned(LARGE);

	compute();
	return end_with(write((int)(long)fd, bytes, LARGE));
}

static void *poll_one(void *fd)
{
	struct pollfd file = { (int)(long)fd, POLLIN, 0 };

	compute();
	EQ(poll(&file, 1, -1), 1);
	return end_with(file.revents);
}

static void *await_set(void *set)
{
	compute();
	return end_with(epoll_wait((int)(long)set, &(struct epoll_event){ 0 }, 1, -1));
}

static void *accept_one(void *listener)
{
	compute();
	return end_with(get(OK(accept((int)(long)listener, NULL, NULL))));
}

int main(void)
{
	struct sockaddr_in address;
	int listener = bound_to_loopback(SOCK_STREAM, &address), set = OK(epoll_create1(0));
	int client = OK(socket(AF_INET, SOCK_STREAM, 0)), piped[2], tcp[2], polled[2], closed[2];

	OK(pipe(piped));
	OK(pipe(polled));
	OK(pipe(closed));
	tcp_pair(tcp);
	OK(listen(listener, 1));
	OK(epoll_ctl(set, EPOLL_CTL_ADD, polled[0], &(struct epoll_event){ .events = EPOLLIN }));
	pid_t poller;
	pthread_t on_closed = start_with_id(poll_one, closed[0], &poller);
	pthread_t threads[] = { start(write_all, piped[1]), start(write_all, tcp[1]),
				start(poll_one, polled[0]), start(await_set, set),
				start(accept_one, listener) };

	while (computed <= LENGTH(threads))
		sleep_ms(1);
	settle();
	await_sleep(poller);
	OK(close(closed[0])); /* which does not wake a poll */
	sleep_ms(WAIT_MS);
	EQ(returned, 0);

	OK(close(closed[1]));
	EQ(join(on_closed), POLLNVAL);
	expect_pattern(piped[0], 0, LARGE);
	expect_pattern(tcp[0], 0, LARGE);
	put(polled[1], 'x');
	OK(connect(client, &address, sizeof(address)));
	put(client, 'x');
	const long expected[] = { LARGE, LARGE, POLLIN, 1, 'x' };

	for (int i = 0; i < LENGTH(threads); i++)
		EQ(join(threads[i]), expected[i]);
}
