/* Checks and small conveniences shared by every case. A failed check prints what it got and
 * what it expected, then exits 1. Catching a hang is left to the caller's time limit. */
#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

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
#define FAILS(call, error) (EQ(call, -1), EQ(errno, error))

static inline int cpus(void)
{
	return (int)sysconf(_SC_NPROCESSORS_ONLN);
}
/* Has weft been told to give threads kernel threads whether they gain or not? */
static inline int leases_are_forced(void)
{
	const char *policy = getenv("WEFT_POLICY"), *chaos = getenv("WEFT_CHAOS");

	return (policy && !strcmp(policy, "kernel")) || (chaos && *chaos == '1');
}
/* Has weft been told to keep every thread on the carriers? */
static inline int leases_are_forbidden(void)
{
	const char *policy = getenv("WEFT_POLICY");

	return policy && !strcmp(policy, "virtual");
}
static inline void sleep_ms(int ms)
{
	usleep(ms * 1000);
}
static inline long clock_ms(clockid_t clock)
{
	struct timespec t;
	OK(clock_gettime(clock, &t));
	return t.tv_sec * 1000 + t.tv_nsec / 1000000;
}
static inline long now_ms(void)
{
	return clock_ms(CLOCK_MONOTONIC);
}

static inline pthread_t start(void *(*fn)(void *), long arg)
{
	pthread_t t;
	EQ(pthread_create(&t, NULL, fn, (void *)arg), 0);
	return t;
}
static inline long join(pthread_t t)
{
	void *result;
	EQ(pthread_join(t, &result), 0);
	return (long)result;
}
/* Runs fn(0) .. fn(n - 1), each on its own thread, and waits for them all. */
static inline void run_threads(int n, void *(*fn)(void *))
{
	pthread_t *t = (pthread_t *)calloc(n, sizeof *t);
	for (int i = 0; i < n; i++)
		t[i] = start(fn, i);
	for (int i = 0; i < n; i++)
		join(t[i]);
	free(t);
}

static inline void put(int fd, char c)
{
	EQ(write(fd, &c, 1), 1);
}
static inline char get(int fd)
{
	char c;
	EQ(read(fd, &c, 1), 1);
	return c;
}
static inline void on_signal(int sig, void (*handler)(int), int flags)
{
	struct sigaction action;
	memset(&action, 0, sizeof action);
	action.sa_handler = handler;
	action.sa_flags = flags;
	OK(sigaction(sig, &action, NULL));
}
/* Blocks or unblocks one signal in this thread; returns the set holding it. */
static inline sigset_t mask(int how, int sig)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, sig);
	EQ(pthread_sigmask(how, &set, NULL), 0);
	return set;
}
static inline int is_blocked(int sig)
{
	sigset_t set;
	EQ(pthread_sigmask(SIG_BLOCK, NULL, &set), 0);
	return sigismember(&set, sig);
}
/* The child's exit code, or minus the signal that ended it. */
static inline int reap(pid_t child)
{
	int status;
	EQ(waitpid(child, &status, 0), child);
	return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}
/* A template for mkstemp or mkdtemp. */
static inline char *temp_name(void)
{
	char *name;
	OK(asprintf(&name, "%s/case.XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : P_tmpdir));
	return name;
}
