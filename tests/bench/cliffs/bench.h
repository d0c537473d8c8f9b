/* What the workloads share. A process runs one workload and exits without tidying up, so threads
 * may be left running. Times are in microseconds. A failed check exits 1. */
#pragma once
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* `run(arg)` returns a figure for which lower is better. Each table ends with an empty entry. */
struct workload {
	const char *name, *unit;
	double (*run)(long arg);
	long arg;
};
extern const struct workload fairness_workloads[], slow_file_workloads[], slow_memory_workloads[],
	ipc_workloads[], file_workloads[], light_load_workloads[], process_workloads[],
	crowd_workloads[], setting_workloads[], polling_workloads[], locking_workloads[],
	network_workloads[], turn_workloads[];

#define UNUSED __attribute__((unused))

/* Evaluates to `got`, so that a result can be checked and kept at once. */
#define CHECK(got, op, want)                                                                     \
	({                                                                                       \
		long got_ = (long)(got), want_ = (long)(want);                                   \
		if (!(got_ op want_)) {                                                          \
			dprintf(2, "%s:%d: %s: got %ld, expected %s %ld (errno %d)\n", __FILE__, \
				__LINE__, #got, got_, #op, want_, errno);                        \
			_exit(1);                                                                \
		}                                                                                \
		got_;                                                                            \
	})
#define EQ(got, want) ((void)CHECK(got, ==, want))
#define OK(call) CHECK(call, >=, 0)
/* Exits 77: the system lacks something that the workload needs. */
_Noreturn void skip(const char *what);

/* Time and work */
enum { RUN_US = 500000 };
double clock_us(clockid_t clock);
static inline double now_us(void)
{
	return clock_us(CLOCK_MONOTONIC);
}
static inline double process_cpu_us(void)
{
	return clock_us(CLOCK_PROCESS_CPUTIME_ID);
}
void sleep_until(double time);
/* A fixed amount of arithmetic, which takes about this long on a 3 GHz CPU. */
void compute(long us);
int cpus(void);

/* The run starts at begin(), which returns the time, and lasts RUN_US. */
double begin(void);
bool running(void);

/* Threads */
pthread_t start(void *(*fn)(void *), long arg);
void join(pthread_t t);
/* Starts n threads that wait for begin(), and then call step(their index) until the run ends. */
void start_loops(int n, void (*step)(long index));
/* Starts n threads that wait for ever. */
void start_idlers(int n);
/* Starts fn(0) .. fn(n - 1) on small stacks, and gives them time to block. */
void start_crowd(int n, void *(*fn)(void *));

/* Figures. One thread at a time may record. */
void record(double sample);
double median(void);
double mean(void);
/* A whole run of step() on this thread: the time per call in the median batch of calls. */
double time_step(void (*step)(void));
/* A whole run of step(index) on n threads: the elapsed time over the calls of all of them. */
double time_loops(int n, void (*step)(long index));
/* A whole run in which n threads, this one among them, call step(index) and pass a baton round by
 * turns: the mean time for a hand-off. */
double time_hand_offs_between(int n, void (*step)(long index));

/* Other processes. Fork them before the first thread; they end with this process. */
pid_t fork_helper(void);
/* The client waits for run_client(), which begins the run in both processes and returns the
 * client's figure. */
void fork_client(double (*client)(int port));
double run_client(int port);
void *map_shared(size_t size);

/* Descriptors */
static inline void put(int fd)
{
	EQ(write(fd, "x", 1), 1);
}
static inline void get(int fd)
{
	EQ(read(fd, &(char){ 0 }, 1), 1);
}
/* Loopback TCP, without Nagle's delay. */
int listen_tcp(int *port);
int connect_tcp(int port);
/* Thread functions. The first returns each byte on a socket; the second accepts for ever, and
 * starts the first for each connection. */
void *echo(void *fd);
void *serve_echo(void *listener);
/* Makes an empty directory under $TMPDIR. */
char *temp_dir(void);
