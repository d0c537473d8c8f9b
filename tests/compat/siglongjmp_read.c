/* A handler may siglongjmp out of a blocked read. The abandoned read is over: it takes no
 * later data and never touches its buffer, and the thread can block again. */
#include "check.h"
#include <setjmp.h>

static __thread sigjmp_buf escape;
static void handler(int sig)
{
	siglongjmp(escape, sig);
}

static void *late_sender(void *target)
{
	sleep_ms(10);
	EQ(pthread_kill((pthread_t)target, SIGUSR1), 0);
	return NULL;
}

static void abandon_read(int fd, char *buffer)
{
	pthread_t t = start(late_sender, pthread_self());
	if (sigsetjmp(escape, 1) == 0) {
		mask(SIG_UNBLOCK, SIGUSR1);
		long returned = read(fd, buffer, 1);
		CHECK(returned, <, -1); /* the read must not return at all */
	}
	EQ(is_blocked(SIGUSR1), 1);
	join(t);
}

static void *reader(void *arg)
{
	int ends[2];
	char buffer = '-';
	OK(pipe(ends));
	for (int round = 0; round < 5; round++) {
		abandon_read(ends[0], &buffer);
		put(ends[1], 'x');
		put(ends[1], 'y');
		sleep_ms(5);
		EQ(buffer, '-');
		EQ(get(ends[0]), 'x');
		EQ(get(ends[0]), 'y');
	}
	return arg;
}

int main(void)
{
	on_signal(SIGUSR1, handler, SA_RESTART);
	mask(SIG_BLOCK, SIGUSR1);
	run_threads(4, reader);
}
