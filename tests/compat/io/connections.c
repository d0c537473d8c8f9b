/* A blocking connect or accept: refused, timed out, interrupted and taken up again. Who is woken.
 */
#include "files.h"

#include <sys/epoll.h>

static struct sockaddr_in address;

static long connect_to_address(long fd)
{
	return connect((int)fd, &address, sizeof(address)) ? errno : 0;
}

static void *connect_in_thread(void *fd)
{
	return (void *)connect_to_address((long)fd);
}

static void *accept_and_close(void *listener)
{
	return (void *)(long)close(OK(accept((int)(long)listener, NULL, NULL)));
}

static void *poll_for_input(void *fd)
{
	struct pollfd entry = { (int)(long)fd, POLLIN, 0 };

	EQ(poll(&entry, 1, -1), 1);
	return (void *)(long)entry.revents;
}

static void check_slow_connect(int listener)
{
	int fd = OK(socket(AF_INET, SOCK_STREAM, 0));

	EQ(poll(&(struct pollfd){ listener, POLLIN, 0 }, 1, -1), 1); /* its queue is full */
	set_timeout(fd, SO_SNDTIMEO, 20);
	EQ(connect_to_address(fd), EINPROGRESS);
	EQ(connect_to_address(fd), EALREADY);
	set_timeout(fd, SO_SNDTIMEO, 0);
	pthread_t thread = start_blocked(connect_in_thread, fd);

	EQ(fcntl(fd, F_GETFL), O_RDWR);
	EQ(pthread_kill(thread, SIGUSR1), 0);
	EQ(join(thread), EINTR);
	thread = start_blocked(connect_in_thread, fd);
	accept_and_close((void *)(long)listener);
	EQ(join(thread), 0);
	accept_and_close((void *)(long)listener);
}

/* Each connection wakes one of many. */
static void check_many_acceptors(int listener)
{
	pthread_t acceptors[100];

	OK(listen(listener, LENGTH(acceptors)));
	for (int i = 0; i < LENGTH(acceptors); i++)
		acceptors[i] = start(accept_and_close, listener);
	for (int i = 0; i < LENGTH(acceptors); i++)
		EQ(connect_to_address(OK(socket(AF_INET, SOCK_STREAM, 0))), 0);
	for (int i = 0; i < LENGTH(acceptors); i++)
		EQ(join(acceptors[i]), 0);
}

/* A close does not wake a poll, which finds the number closed when its old file does. */
static void check_close_under_poll(void)
{
	int ends[2];

	tcp_pair(ends);
	pthread_t poller = start_blocked(poll_for_input, ends[0]);

	OK(close(ends[0]));
	settle();
	EQ(pthread_tryjoin_np(poller, NULL), EBUSY);
	put(ends[1], 'x');
	EQ(join(poller), POLLNVAL);
}

static _Atomic int woken;

static void *await_exclusive_event(void *fd)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET | EPOLLEXCLUSIVE };
	int epoll = OK(epoll_create1(0));

	OK(epoll_ctl(epoll, EPOLL_CTL_ADD, (int)(long)fd, &event));
	EQ(epoll_wait(epoll, &event, 1, -1), 1);
	woken++;
	return (void *)(long)close(epoll);
}

static void check_exclusive_events(void)
{
	pthread_t waiters[4];
	int ends[2];

	OK(pipe(ends));
	for (int i = 0; i < LENGTH(waiters); i++)
		waiters[i] = start_blocked(await_exclusive_event, ends[0]);
	sleep_ms(200);
	for (int i = 0; i < LENGTH(waiters); i++) {
		put(ends[1], 'x');
		while (woken <= i)
			sleep_ms(1);
		settle();
		EQ(woken, i + 1);
		get(ends[0]);
	}
	for (int i = 0; i < LENGTH(waiters); i++)
		EQ(join(waiters[i]), 0);
}

int main(void)
{
	activate();
	on_signal(SIGUSR1, ignore_signal, 0);
	int listener = bound_to_loopback(SOCK_STREAM, &address);
	int fd = OK(socket(AF_INET, SOCK_STREAM, 0));

	FAILS(accept(listener, NULL, NULL), EINVAL);
	EQ(connect_to_address(fd), ECONNREFUSED);
	OK(listen(listener, 0));
	FAILS(accept4(listener, NULL, NULL, -1), EINVAL);
	EQ(connect_to_address(fd), 0);
	EQ(connect_to_address(fd), EISCONN);
	check_slow_connect(listener);
	check_many_acceptors(listener);
	check_close_under_poll();
	check_exclusive_events();
}
