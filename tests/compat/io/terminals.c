/* A terminal delivers lines, keeps its own timeouts, and stops a background job that uses it. */
#include "files.h"

#include <termios.h>

static int master, terminal;
static volatile sig_atomic_t caught;

static void *read_some(void *fd)
{
	long got = read((int)(long)fd, (char[16]){ 0 }, 16);

	return (void *)(got < 0 ? -errno : got);
}

static void note_signal(int signal)
{
	caught = signal;
}

static void check_modes(void)
{
	struct termios modes, lines;
	pthread_t reader = start_blocked(read_some, terminal);

	EQ(write(master, "ab\ncd\n", 6), 6);
	EQ(join(reader), 3);
	EQ(read_some((void *)(long)terminal), 3);
	OK(tcgetattr(terminal, &lines));
	modes = lines;
	cfmakeraw(&modes);
	modes.c_cc[VMIN] = 0;
	modes.c_cc[VTIME] = 1;
	OK(tcsetattr(terminal, TCSAFLUSH, &modes));
	EQ(read_some((void *)(long)terminal), 0);
	OK(tcsetattr(terminal, TCSADRAIN, &lines));
	on_signal(SIGUSR1, ignore_signal, 0);
	reader = start_blocked(read_some, terminal);
	EQ(pthread_kill(reader, SIGUSR1), 0);
	EQ(join(reader), -EINTR);
}

static void *use_from_own_table(void *unused)
{
	struct termios modes;

	OK(unshare(CLONE_FILES));
	caught = 0;
	mask(SIG_UNBLOCK, SIGTTIN);
	EQ(read_some((void *)(long)terminal), -EINTR);
	EQ(caught, SIGTTIN);
	OK(tcgetattr(terminal, &modes));
	modes.c_lflag |= TOSTOP;
	mask(SIG_BLOCK, SIGTTOU);
	OK(tcsetattr(terminal, TCSANOW, &modes));
	mask(SIG_UNBLOCK, SIGTTOU);
	FAILS(write(terminal, "x", 1), EINTR);
	EQ(caught, SIGTTOU);
	return unused;
}

static void be_background_job(void)
{
	OK(setpgid(0, 0));
	activate();
	mask(SIG_BLOCK, SIGTTIN);
	EQ(read_some((void *)(long)terminal), -EIO);
	mask(SIG_UNBLOCK, SIGTTIN);
	on_signal(SIGTTIN, note_signal, 0);
	EQ(read_some((void *)(long)terminal), -EINTR);
	EQ(caught, SIGTTIN);
	on_signal(SIGTTOU, note_signal, 0);
	mask(SIG_BLOCK, SIGTTIN);
	mask(SIG_BLOCK, SIGTTOU);
	join(start(use_from_own_table, 0));
	mask(SIG_UNBLOCK, SIGTTIN);
	on_signal(SIGTTIN, SIG_DFL, 0);
	EQ(join(start(read_some, terminal)), 2); /* stopped, then in the foreground */
	exit(0);
}

static void be_shell(void)
{
	int status;

	OK(setsid());
	OK(ioctl(terminal, TIOCSCTTY, 0));
	pid_t job = OK(fork());

	if (!job)
		be_background_job();
	EQ(waitpid(job, &status, WUNTRACED), job);
	EQ(WIFSTOPPED(status) && WSTOPSIG(status) == SIGTTIN, true);
	OK(tcsetpgrp(terminal, job));
	EQ(write(master, "x\n", 2), 2);
	OK(kill(job, SIGCONT));
	_exit(reap(job));
}

static void open_terminal(void)
{
	master = OK(posix_openpt(O_RDWR | O_NOCTTY));
	OK(unlockpt(master));
	terminal = OK(ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY));
}

int main(void)
{
	open_terminal();
	pid_t shell = OK(fork());

	if (!shell)
		be_shell();
	EQ(reap(shell), 0);
	open_terminal();
	check_modes();
	pthread_t reader = start_blocked(read_some, terminal);

	OK(close(master));
	CHECK(join(reader), <=, 0);
}
