/* Everyday servers on loopback TCP, loaded as heavily as their clients can. */
#include "bench.h"
#include <sched.h>
#include <sys/epoll.h>

enum { CONNECTIONS = 500, EVENTS = 64, CHUNK = 64 << 10 };

static void watch(int set, int fd)
{
	OK(epoll_ctl(set, EPOLL_CTL_ADD, fd, &(struct epoll_event){ EPOLLIN, { .fd = fd } }));
}

/* Waits, and returns one byte on each socket that has one. Returns how many did. */
static int echo_ready(int set)
{
	struct epoll_event ready[EVENTS];
	int count = OK(epoll_wait(set, ready, EVENTS, -1));
	for (int i = 0; i < count; i++) {
		char byte;
		if (read(ready[i].data.fd, &byte, 1) != 1)
			_exit(0); /* the other process has ended */
		put(ready[i].data.fd);
	}
	return count;
}

/* Another process keeps a request in flight on every connection. The elapsed time per request. */
static double eager_client(int port)
{
	int set = OK(epoll_create1(0)), fds[CONNECTIONS];
	long requests = 0;
	for (int i = 0; i < CONNECTIONS; i++)
		watch(set, fds[i] = connect_tcp(port));
	for (int i = 0; i < CONNECTIONS; i++)
		put(fds[i]);
	for (int i = 0; i < CONNECTIONS; i++)
		get(fds[i]);
	double from = begin(); /* afresh, now that the server has them all */
	for (int i = 0; i < CONNECTIONS; i++)
		put(fds[i]);
	while (running())
		requests += echo_ready(set);
	return (now_us() - from) / requests;
}

static double thread_per_connection(long arg UNUSED)
{
	int port;
	fork_client(eager_client);
	start(serve_echo, listen_tcp(&port));
	return run_client(port);
}

static void *event_loop(void *set)
{
	for (;;)
		echo_ready((long)set);
	return NULL;
}

static void *deal_connections(void *listener)
{
	int count = cpus(), sets[count];
	for (int i = 0; i < count; i++)
		start(event_loop, sets[i] = OK(epoll_create1(0)));
	for (long i = 0;; i++)
		watch(sets[i % count], OK(accept((long)listener, NULL, NULL)));
	return NULL;
}

static double loop_per_cpu(long arg UNUSED)
{
	int port;
	fork_client(eager_client);
	start(deal_connections, listen_tcp(&port));
	return run_client(port);
}

/* Bulk data between pairs of threads. The elapsed time per chunk. */
enum { STREAMS = 4 };
static int senders[STREAMS];

static void send_chunk(long index)
{
	static const char chunk[CHUNK];
	EQ(write(senders[index], chunk, CHUNK), CHUNK);
}

static void *drain(void *fd)
{
	char chunk[CHUNK];
	while (OK(read((long)fd, chunk, CHUNK)))
		continue;
	return NULL;
}

static double streaming(long arg UNUSED)
{
	int port, listener = listen_tcp(&port);
	for (int i = 0; i < STREAMS; i++) {
		senders[i] = connect_tcp(port);
		start(drain, OK(accept(listener, NULL, NULL)));
	}
	return time_loops(STREAMS, send_chunk);
}

/* A few pairs of threads ask and answer, beside others that are always runnable. No reply may wait
 * long for company. The elapsed time per round trip. */
enum { PAIRS = 8, YIELDERS = 4 };
static int askers[PAIRS];

static void ask(long index)
{
	put(askers[index]);
	get(askers[index]);
}

static void give_way(long index UNUSED)
{
	sched_yield();
}

static double echo_beside_yielders(long arg UNUSED)
{
	int port;
	start(serve_echo, listen_tcp(&port));
	for (int i = 0; i < PAIRS; i++)
		askers[i] = connect_tcp(port);
	start_loops(YIELDERS, give_way);
	return time_loops(PAIRS, ask);
}

const struct workload network_workloads[] = {
	{ "echo_500", "us/request", thread_per_connection, 0 },
	{ "echo_beside_yielders", "us/request", echo_beside_yielders, 0 },
	{ "epoll_per_cpu", "us/request", loop_per_cpu, 0 },
	{ "streaming", "us/chunk", streaming, 0 },
	{ 0 },
};
