/* A setting that cannot affect a call adds no work to it: a timer on a thread's CPU clock, as for a
 * watchdog; an SO_LINGER that never waits; and an inherited file that signals another process. */
#include "steps.h"
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

enum { TRIES = 200, ROUNDS = 100 };
enum setting { NONE, CPU_TIMER, NO_LINGER, RESET_AT_CLOSE, FOREIGN_OWNER, SETTINGS };

static const char *const names[] = { "none", "CPU timer", "no linger", "reset at close",
				     "foreign owner" };
static enum setting setting;
static long *steps;

static void ignore(int signal __attribute__((unused)))
{
}

static void use_file(long fd)
{
	int copy = OK(dup((int)fd));

	EQ(get((int)fd), 0);
	OK(close(copy));
}

static void set_linger(int on, int seconds)
{
	OK(setsockopt(OK(socket(AF_INET, SOCK_STREAM, 0)), SOL_SOCKET, SO_LINGER,
		      &(struct linger){ on, seconds }, sizeof(struct linger)));
}

static void start_cpu_timer(void)
{
	timer_t timer;

	OK(timer_create(CLOCK_THREAD_CPUTIME_ID, NULL, &timer));
	OK(timer_settime(timer, 0, &(struct itimerspec){ .it_value = { 1000, 0 } }, NULL));
}

/* It is not the main thread, for which signals keep their order anyway. */
static void *measure(void *unused)
{
	int fd = OK(open("/dev/zero", O_RDONLY));

	if (setting == CPU_TIMER)
		start_cpu_timer();
	if (setting == NO_LINGER || setting == RESET_AT_CLOSE)
		set_linger(setting == RESET_AT_CLOSE, setting == NO_LINGER);
	/* weft's other kernel threads take up a change in their own time. */
	steps[setting] = LONG_MAX;
	for (int round = 0; round < ROUNDS && (setting == NONE || steps[setting] > steps[NONE]);
	     round++) {
		long fewest = fewest_steps(TRIES, use_file, fd);

		steps[setting] = fewest < steps[setting] ? fewest : steps[setting];
		sleep_ms(5);
	}
	return unused;
}

static void measure_in_child(void)
{
	pid_t child = OK(fork());

	if (child) {
		EQ(reap(child), 0);
		return;
	}
	on_signal(SIGIO, ignore, 0);
	if (setting == FOREIGN_OWNER)
		OK(fcntl(OK(socket(AF_UNIX, SOCK_STREAM, 0)), F_SETOWN, getppid()));
	join(start(measure, 0));
	exit(0);
}

int main(void)
{
	steps = mmap(NULL, SETTINGS * sizeof(*steps), PROT_READ | PROT_WRITE,
		     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	CHECK(steps, !=, MAP_FAILED);
	for (setting = NONE; setting < SETTINGS; setting++) {
		measure_in_child();
		dprintf(2, "%s: %ld steps\n", names[setting], steps[setting]);
	}
	for (setting = NONE; setting < SETTINGS; setting++)
		CHECK(steps[setting], <=, steps[NONE]);
	return 0;
}
