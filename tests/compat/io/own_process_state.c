/* A process's own /proc/self/stat and status give the state of its main thread: running while it
 * computes, sleeping once it waits. Watchdog threads and test harnesses read them to tell which. */
#include "check.h"
#include <stdatomic.h>

enum { LOOKS = 20 };
static atomic_int done;

/* The character after the last `marker` in the file. */
static char state_in(const char *path, const char *marker)
{
	char text[4096] = "", *found = NULL;
	int fd = OK(open(path, O_RDONLY));
	OK(read(fd, text, sizeof text - 1));
	OK(close(fd));
	for (char *at = text; (at = strstr(at, marker)); at++)
		found = at;
	CHECK(found, !=, NULL);
	return found[strlen(marker)];
}
static int shown_running(void)
{
	return (state_in("/proc/self/stat", ") ") == 'R') +
	       (state_in("/proc/self/status", "State:\t") == 'R');
}

static void *watch(void *arg)
{
	long running = 0;
	for (int i = 0; i < LOOKS; i++, sleep_ms(5))
		running += shown_running();
	done = 1;
	return (char *)arg + running;
}

int main(void)
{
	pthread_t watcher = start(watch, 0);
	while (!done) {
	}
	CHECK(join(watcher), >=, 2 * LOOKS - 10);
	EQ(shown_running(), 2); /* whoever reads the file is running */
}
