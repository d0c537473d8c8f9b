/* A process with little to do. Each figure is the CPU time of the whole process per event. */
#include "bench.h"
#include <semaphore.h>

enum { IDLERS = 16, CONNECTIONS = 16, CROWD = 200 };

/* Returns the number of ticks. */
static long tick_until_end(long period)
{
	long ticks = 0;
	do {
		usleep(period);
		ticks++;
	} while (running());
	return ticks;
}

static double ticker(long period)
{
	start_idlers(IDLERS);
	begin();
	double cpu = process_cpu_us();
	long ticks = tick_until_end(period);
	return (process_cpu_us() - cpu) / ticks;
}

/* One thread computes without a break. Only the CPU time that is not its own counts. */
static void *compute_for_ever(void *arg)
{
	for (;;)
		compute(1000);
	return arg;
}

static double ticker_beside_busy(long period)
{
	clockid_t busy;
	EQ(pthread_getcpuclockid(start(compute_for_ever, 0), &busy), 0);
	start_idlers(IDLERS);
	begin();
	double own = clock_us(busy), cpu = process_cpu_us();
	long ticks = tick_until_end(period);
	own = clock_us(busy) - own;
	return (process_cpu_us() - cpu - own) / ticks;
}

/* Another process sends requests at a steady rate, on each of its connections in turn. */
static long requests_per_second;

static double steady_client(int port)
{
	int fds[CONNECTIONS];
	long requests = 0;
	for (int i = 0; i < CONNECTIONS; i++)
		fds[i] = connect_tcp(port);
	for (double due = now_us(); running(); requests++) {
		sleep_until(due += 1e6 / requests_per_second);
		put(fds[requests % CONNECTIONS]);
		get(fds[requests % CONNECTIONS]);
	}
	return requests;
}

static double server(long rate)
{
	int port;
	requests_per_second = rate;
	fork_client(steady_client);
	start(serve_echo, listen_tcp(&port));
	double cpu = process_cpu_us(), requests = run_client(port);
	return (process_cpu_us() - cpu) / requests;
}

/* Too many connections for leases. The first request on each is not counted. */
static double crowd_client(int port)
{
	enum { ROUNDS = 2 };
	int fds[CROWD];
	clockid_t server_clock;
	double cpu = 0;
	EQ(clock_getcpuclockid(getppid(), &server_clock), 0);
	for (int i = 0; i < CROWD; i++)
		fds[i] = connect_tcp(port);
	double due = now_us();
	for (int i = 0; i < (1 + ROUNDS) * CROWD; i++) {
		sleep_until(due += 1e6 / requests_per_second);
		if (i == CROWD)
			cpu = clock_us(server_clock);
		put(fds[i % CROWD]);
		get(fds[i % CROWD]);
	}
	return (clock_us(server_clock) - cpu) / (ROUNDS * CROWD);
}

static double crowded_server(long rate)
{
	int port;
	requests_per_second = rate;
	fork_client(crowd_client);
	start(serve_echo, listen_tcp(&port));
	return run_client(port);
}

/* Each thread of a crowd sleeps, and then has its partner do a small job. */
static long pause_us;
static _Atomic long jobs;

static void *do_jobs(void *turns)
{
	for (sem_t *asked = turns;; jobs++) {
		sem_wait(asked);
		compute(10);
		sem_post(asked + 1);
	}
	return NULL;
}

static void *ask_for_jobs(void *number)
{
	sem_t turns[2];
	sem_init(&turns[0], 0, 0);
	sem_init(&turns[1], 0, 0);
	start(do_jobs, (long)turns);
	for (usleep(pause_us * (long)number / CROWD);; usleep(pause_us)) {
		sem_post(&turns[0]);
		sem_wait(&turns[1]);
	}
	return NULL;
}

static double crowd_hands_off(long rate)
{
	pause_us = 1000000L * CROWD / rate;
	for (long i = 0; i < CROWD; i++)
		start(ask_for_jobs, i);
	usleep(2 * pause_us);
	begin();
	double cpu = process_cpu_us();
	long before = jobs;
	tick_until_end(pause_us);
	return (process_cpu_us() - cpu) / (jobs - before);
}

const struct workload light_load_workloads[] = {
	{ "tick_1ms", "cpu-us/tick", ticker, 1000 },
	{ "tick_10ms", "cpu-us/tick", ticker, 10000 },
	{ "tick_beside_busy", "cpu-us/tick", ticker_beside_busy, 10000 },
	{ "server_1000_per_s", "cpu-us/request", server, 1000 },
	{ "server_5000_per_s", "cpu-us/request", server, 5000 },
	{ "crowd_500_per_s", "cpu-us/request", crowded_server, 500 },
	{ "crowd_hands_off", "cpu-us/job", crowd_hands_off, 5000 },
	{ 0 },
};
