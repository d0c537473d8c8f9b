/* A wait until a time of day ends when the clock is set past that time, on a thread that has a
 * priority of its own too. It sets the clock, so it runs only in the guest. */
#include "check.h"
#include <sys/resource.h>

enum { HOUR = 3600 };
static struct timespec noon;

static void *sleep_until_noon(void *lowers_priority)
{
	if (lowers_priority)
		OK(setpriority(PRIO_PROCESS, gettid(), 5));
	EQ(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &noon, NULL), 0);
	return NULL;
}

int main(int argc, char **argv)
{
	if (argc != 2 || strcmp(argv[1], "--set-this-machines-clock"))
		return puts("usage: clock_step --set-this-machines-clock"), 2;
	OK(clock_gettime(CLOCK_REALTIME, &noon));
	noon.tv_sec += HOUR;
	pthread_t plain = start(sleep_until_noon, 0), apart = start(sleep_until_noon, 1);

	sleep_ms(1000);
	OK(clock_settime(CLOCK_REALTIME, &noon));
	join(plain);
	join(apart);
	puts("both woke");
}
