/* Job control applies to a terminal that was in use before it became the controlling one. */
#include "files.h"

#include <termios.h>

static void run_session(bool by_open)
{
	int master = OK(posix_openpt(O_RDWR | O_NOCTTY)), held[2];
	struct termios modes;

	OK(setsid());
	OK(unlockpt(master));
	int terminal = OK(open(ptsname(master), O_RDWR | O_NOCTTY));

	OK(tcgetattr(terminal, &modes));
	modes.c_lflag |= TOSTOP;
	OK(tcsetattr(terminal, TCSANOW, &modes));
	OK(pipe(held));
	pid_t job = OK(fork());

	if (!job) {
		OK(close(held[1]));
		_exit((int)read(held[0], &(char){ 0 }, 1));
	}
	OK(setpgid(job, job));
	activate();
	put(terminal, 'x');
	OK(by_open ? open(ptsname(master), O_RDWR) : ioctl(terminal, TIOCSCTTY, 0));
	OK(tcsetpgrp(terminal, job));
	/* A session leader's group is an orphan, so it gets an error in place of SIGTTOU. */
	FAILS(write(terminal, "x", 1), EIO);
	signal(SIGHUP, SIG_IGN);
	_exit(0);
}

int main(void)
{
	for (int by_open = 0; by_open < 2; by_open++) {
		pid_t session = OK(fork());

		if (!session)
			run_session(by_open);
		EQ(reap(session), 0);
	}
	activate();
}
