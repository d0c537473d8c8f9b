/* Under STICKY_TIMEOUTS, select and ppoll leave their timeouts as they were. */
#include "skip.h"
#include <sys/personality.h>
#include <sys/syscall.h>
#include <sys/time.h>

enum { SPAN = 1000 };

static void *expect_left(void *left)
{
	struct timeval coarse = { 0, SPAN };
	struct timespec fine = { 0, SPAN };

	EQ(syscall(SYS_select, 0, NULL, NULL, NULL, &coarse), 0);
	EQ(coarse.tv_usec, left);
	EQ(syscall(SYS_ppoll, NULL, 0, &fine, NULL, 0), 0);
	EQ(fine.tv_nsec, left);
	return NULL;
}

static void *turn_sticky(void *unused __attribute__((unused)))
{
	need(personality(STICKY_TIMEOUTS) >= 0, "personalities");
	return expect_left((void *)SPAN);
}

static void before_threads(long unused __attribute__((unused)))
{
	turn_sticky(NULL);
	join(start(expect_left, SPAN));
}

int main(void)
{
	EQ(fails_apart("before threads", before_threads, 0), 0);
	join(start(turn_sticky, 0));
	join(start(expect_left, 0));
}
