/* After the main thread calls pthread_exit the others carry on and can join it; the last one
 * to end exits the process with 0 and runs atexit. exit from any thread ends them all. */
#include "check.h"

static int report[2], idle[2];

static void at_exit(void)
{
	put(report[1], 'e');
}

static void *last(void *arg)
{
	sleep_ms(20);
	put(report[1], 'l');
	return arg;
}

static void *survivor(void *main_thread)
{
	EQ(join((pthread_t)main_thread), 42);
	EQ(pthread_detach(start(last, 9)), 0);
	return NULL;
}

static void *blocked(void *arg)
{
	return get(idle[0]) ? arg : NULL;
}
static void *spinning(void *arg)
{
	for (;;)
		__asm__ volatile("" : : "r"(arg));
	return arg;
}
static void *quitter(void *code)
{
	sleep_ms(20);
	exit((long)code);
}

int main(void)
{
	OK(pipe(report));
	OK(pipe(idle));
	pid_t child = OK(fork());
	if (child == 0) {
		atexit(at_exit);
		start(survivor, pthread_self());
		pthread_exit((void *)42);
	}
	EQ(reap(child), 0);

	if ((child = OK(fork())) == 0) {
		atexit(at_exit);
		start(spinning, 0);
		start(quitter, 6);
		_exit(join(start(blocked, 1)));
	}
	EQ(reap(child), 6);
	OK(close(report[1]));
	for (const char *expected = "lee"; *expected; expected++)
		EQ(get(report[0]), *expected);
}
