/* Threads start and work under a filter that forbids prctl, as the sandboxes of browsers do. */
#include "filters.h"
#include <sched.h>
#include <sys/socket.h>

enum { THREADS = 20, ROUNDS = 20, REPEATS = 10 };

static int ends[THREADS];
static pthread_barrier_t everyone;
static long must_be_virtual;

static void forbid(unsigned flags)
{
	static const int calls[] = { SYS_prctl, SYS_seccomp, SYS_sched_getscheduler };

	filter_calls(calls, COUNT(calls), SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW, flags);
}

static void *talk(void *me)
{
	if (must_be_virtual)
		CHECK(gettid(), >=, 1 << 22);
	for (int round = 0; round < ROUNDS; round++) {
		pthread_barrier_wait(&everyone);
		put(ends[(long)me], 'x');
		EQ(get(ends[(long)me]), 'x');
	}
	return NULL;
}

static void *start_talkers(void *unused)
{
	EQ(pthread_barrier_init(&everyone, NULL, THREADS), 0);
	for (int i = 0; i < THREADS; i += 2)
		OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends + i));
	run_threads(THREADS, talk);
	return unused;
}

static void *nothing(void *unused)
{
	return unused;
}

static void *stand_by(void *unused)
{
	for (;;)
		sleep_ms(1);
	return unused;
}

/* As libnuma does with the memory policy when it is loaded. */
static void try_a_setting(void)
{
	cpu_set_t all, one;

	OK(sched_getaffinity(0, sizeof(all), &all));
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	OK(sched_setaffinity(0, sizeof(one), &one));
	OK(sched_setaffinity(0, sizeof(all), &all));
}

/* The filter comes while weft's kernel threads may still be starting. */
static void beside_others(long tries_setting)
{
	must_be_virtual = getenv("WEFT_REQUIRE") != NULL;
	for (int i = 0; i < THREADS; i++)
		start(stand_by, 0);
	if (tries_setting)
		try_a_setting();
	forbid(SECCOMP_FILTER_FLAG_TSYNC);
	start_talkers(NULL);
	join(start(start_talkers, 0));
}

static void on_last_thread(long flags)
{
	join(start(nothing, 0));
	forbid(flags);
	start_talkers(NULL);
}

int main(void)
{
	int failed = 0;

	need(prctl(PR_GET_SECCOMP) >= 0, "seccomp");
	for (int i = 0; i < REPEATS; i++)
		failed |= fails_apart("beside others", beside_others, i % 2);
	return failed | fails_apart("the last thread", on_last_thread, 0) |
	       fails_apart("the last thread, for all", on_last_thread, SECCOMP_FILTER_FLAG_TSYNC);
}
