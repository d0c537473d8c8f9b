/* A long write to a terminal is whole, though signals come for other
 * threads. So it is from a background job, and to a master whose terminal has a job of its own. */
#include "skip.h"
#include <sys/ioctl.h>
#include <termios.h>

enum { SIGNALS = 5 };

static const int signals[SIGNALS] = { SIGURG, SIGPIPE, SIGXFSZ, SIGPROF, SIGVTALRM };
static int master, terminal;
static char bytes[1 << 18];

static void *write_all(void *fd)
{
	return (void *)write((int)(long)fd, bytes, sizeof bytes);
}

static void ignore(int signal)
{
	(void)signal;
}

/* In bursts, since the kernel looks for another thread only while the first has a signal pending.
 */
static void send_signals(long unused)
{
	(void)unused;
	for (int burst = 0; burst < 100; burst++) {
		for (int i = 0; i < SIGNALS; i++)
			OK(kill(getppid(), signals[i]));
		sleep_ms(1);
	}
}

static void transfer(int to, int from)
{
	static char got[4096];

	for (int i = 0; i < SIGNALS; i++) {
		on_signal(signals[i], ignore, SA_RESTART);
		mask(SIG_BLOCK, signals[i]);
	}
	pthread_t writer = start(write_all, to);

	for (int i = 0; i < SIGNALS; i++)
		mask(SIG_UNBLOCK, signals[i]);
	alarm(10);
	sleep_ms(50);
	EQ(fails_apart("sender", send_signals, 0), 0);
	for (size_t done = 0; done < sizeof bytes;)
		done += CHECK(read(from, got, sizeof got), >, 0);
	EQ(join(writer), sizeof bytes);
}

static void write_from_behind(long unused)
{
	(void)unused;
	OK(setpgid(0, 0));
	transfer(terminal, master);
}

static void be_shell(long unused)
{
	(void)unused;
	OK(setsid());
	OK(ioctl(terminal, TIOCSCTTY, 0));
	signal(SIGHUP, SIG_IGN);
	EQ(fails_apart("background job", write_from_behind, 0), 0);
}

static void write_to_master(long unused)
{
	int ready[2];

	(void)unused;
	OK(pipe(ready));
	pid_t job = OK(fork());

	if (!job) {
		alarm(15);
		OK(setsid());
		OK(ioctl(terminal, TIOCSCTTY, 0));
		put(ready[1], 'r');
		pause();
	}
	get(ready[0]);
	transfer(master, terminal);
	OK(kill(job, SIGKILL));
	reap(job);
}

static int fails_on_new_terminal(const char *name, void (*check)(long))
{
	struct termios modes;

	master = OK(posix_openpt(O_RDWR | O_NOCTTY));
	OK(unlockpt(master));
	terminal = OK(ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY));
	OK(tcgetattr(terminal, &modes));
	cfmakeraw(&modes);
	OK(tcsetattr(terminal, TCSANOW, &modes));
	return fails_apart(name, check, 0);
}

int main(void)
{
	return fails_on_new_terminal("shell", be_shell) |
	       fails_on_new_terminal("master", write_to_master);
}
