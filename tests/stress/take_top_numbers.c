/* A thread that has forked can take the highest descriptor numbers while all others sleep. */
#include <sys/resource.h>

#include "check.h"

enum { LIMIT = 256 };

static void *sleep_for_good(void *unused)
{
	pause();
	return unused;
}

int main(void)
{
	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ LIMIT, LIMIT }));
	start(sleep_for_good, 0);

	pid_t child = OK(fork());

	if (!child)
		_exit(0);
	EQ(reap(child), 0);
	sleep_ms(20);
	for (int fd = LIMIT - 32; fd < LIMIT; fd++) {
		EQ(dup2(STDIN_FILENO, fd), fd);
		OK(close(fd));
	}
}
