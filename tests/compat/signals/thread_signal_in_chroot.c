/* Signals for one thread arrive where there is no /proc: from a file that the thread owns, and from
 * another process. Daemons that chroot to an empty directory rely on it. */
#include "skip.h"
#include <sys/socket.h>

static char *jail;

static void *nothing(void *arg)
{
	return arg;
}

static void await_signal(long from_file)
{
	int ends[2];
	sigset_t set = mask(SIG_BLOCK, SIGIO);
	join(start(nothing, 0));
	need(chroot(jail) == 0, "chroot");
	if (from_file) {
		OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
		OK(fcntl(ends[0], F_SETOWN_EX, &(struct f_owner_ex){ F_OWNER_TID, gettid() }));
		OK(fcntl(ends[0], F_SETFL, O_ASYNC));
	}
	if (OK(fork()) == 0) {
		sleep_ms(100);
		_exit(from_file ? write(ends[1], "x", 1) != 1 :
				  tgkill(getppid(), getppid(), SIGIO));
	}
	long began = now_ms();
	EQ(sigtimedwait(&set, NULL, &(struct timespec){ 1, 0 }), SIGIO);
	CHECK(now_ms() - began, <, 900);
}

int main(void)
{
	need(geteuid() == 0, "root");
	jail = mkdtemp(temp_name());
	int failed = fails_apart("from a file", await_signal, 1) |
		     fails_apart("from a process", await_signal, 0);
	OK(rmdir(jail));
	return failed;
}
