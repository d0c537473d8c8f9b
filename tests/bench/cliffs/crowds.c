/* Many threads wait on one descriptor, and each event has work for one of them. The figure is the
 * CPU time of the whole process per event. */
#include "bench.h"

enum { PAGE = 4096, PAUSE_US = 500 };

/* Loggers write to a full pipe, from which a slow reader takes one message at a time. */
static int log_pipe[2];

static void *write_messages(void *arg)
{
	static const char message[PAGE];
	for (;;)
		EQ(write(log_pipe[1], message, PAGE), PAGE);
	return arg;
}

static double full_pipe(long writers)
{
	char message[PAGE];
	long messages = 0;
	OK(pipe(log_pipe));
	start_crowd(writers, write_messages);
	begin();
	double cpu = process_cpu_us();
	do {
		EQ(read(log_pipe[0], message, PAGE), PAGE);
		messages++;
		usleep(PAUSE_US);
	} while (running());
	return (process_cpu_us() - cpu) / messages;
}

/* Another process connects, waits for a greeting and hangs up, with pauses. */
static int listener;

static double visiting_client(int port)
{
	long visits = 0;
	do {
		int fd = connect_tcp(port);
		get(fd);
		OK(close(fd));
		visits++;
		usleep(PAUSE_US);
	} while (running());
	return visits;
}

static void *accept_and_greet(void *arg)
{
	for (;;) {
		int fd = OK(accept(listener, NULL, NULL));
		put(fd);
		OK(close(fd));
	}
	return arg;
}

static double acceptors(long threads)
{
	int port;
	fork_client(visiting_client);
	listener = listen_tcp(&port);
	start_crowd(threads, accept_and_greet);
	double cpu = process_cpu_us(), visits = run_client(port);
	return (process_cpu_us() - cpu) / visits;
}

const struct workload crowd_workloads[] = {
	{ "crowd_full_pipe", "cpu-us/message", full_pipe, 2000 },
	{ "crowd_accept", "cpu-us/connection", acceptors, 5000 },
	{ 0 },
};
