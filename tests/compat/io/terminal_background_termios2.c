/* A background job that sets its terminal's modes gets SIGTTOU, through the termios2 requests too.
 * tcsetattr uses those from glibc 2.42 on, and every shell's job control relies on the signal. */
#include "check.h"
#include <asm/termbits.h>
#include <sys/ioctl.h>

static int terminal;
static volatile sig_atomic_t warned;

static void note(int sig)
{
	(void)sig, warned = 1;
}

static void *setter(void *arg)
{
	const unsigned long requests[] = { TCSETS, TCSETS2, TCSETSW2, TCSETSF2 };
	struct termios2 modes;
	int unnoticed = 0;
	mask(SIG_UNBLOCK, SIGTTOU);
	OK(ioctl(terminal, TCGETS2, &modes));
	for (int i = 0; i < 4; i++) {
		warned = 0;
		if (ioctl(terminal, requests[i], &modes) == 0) {
			dprintf(2, "request %#lx went through\n", requests[i]);
			unnoticed++;
			continue;
		}
		EQ(errno, EINTR);
		EQ(warned, 1);
	}
	EQ(unnoticed, 0);
	return arg;
}

static int background_job(void)
{
	OK(setpgid(0, 0));
	on_signal(SIGTTOU, note, 0);
	mask(SIG_BLOCK, SIGTTOU); /* so that only the setter can take it */
	return join(start(setter, 0));
}

int main(void)
{
	int master = posix_openpt(O_RDWR | O_NOCTTY);
	if (master < 0 || grantpt(master) || unlockpt(master))
		return puts("no pseudo-terminals"), 77;
	pid_t shell = OK(fork());
	if (shell)
		return reap(shell) != 0;
	OK(setsid());
	terminal = OK(open(ptsname(master), O_RDWR));
	pid_t job = OK(fork());
	_exit(job ? reap(job) : background_job());
}
