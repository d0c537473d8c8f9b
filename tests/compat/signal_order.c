/* A handler has run by the time the program can know that its signal was sent: from data that the
 * sender wrote afterwards, or from the return of its own call on a file that signals. */
#include "check.h"
#include <stdbool.h>
#include <sys/socket.h>
#include <sys/stat.h>

enum { ROUNDS = 200 };

static volatile sig_atomic_t handled;

static void handler(int sig __attribute__((unused)))
{
	handled++;
}

static void *do_nothing(void *arg)
{
	return arg;
}

static void check_other_process(void)
{
	int ends[2], back[2];

	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	OK(pipe(back));
	pid_t child = OK(fork());

	for (int i = 0; !child && i < ROUNDS; i++) {
		get(ends[1]);
		OK(kill(getppid(), SIGIO));
		put(i % 2 ? ends[1] : back[1], 1);
	}
	if (!child)
		_exit(0);
	handled = 0;
	for (int i = 0; i < ROUNDS; i++) {
		put(ends[0], 1);
		get(i % 2 ? ends[0] : back[0]);
		EQ(handled, i + 1);
	}
	EQ(reap(child), 0);
}

static void check_async_pipe(bool owned_early)
{
	int ends[2];

	OK(pipe(ends));
	if (!owned_early)
		join(start(do_nothing, 0));
	OK(fcntl(ends[0], F_SETOWN, getpid()));
	OK(fcntl(ends[0], F_SETFL, O_ASYNC));
	join(start(do_nothing, 0));
	handled = 0;
	for (int i = 0; i < ROUNDS; i++) {
		put(ends[1], 1);
		EQ(handled, i + 1);
		get(ends[0]);
	}
	pid_t child = OK(fork());

	if (!child)
		_exit(0);
	EQ(reap(child), 0);
}

static void check_watched_folder(void)
{
	char *name = mkdtemp(temp_name());
	int folder = OK(open(name, O_RDONLY));

	join(start(do_nothing, 0));
	/* A kernel may be built without it. */
	if (fcntl(folder, F_NOTIFY, DN_CREATE | DN_DELETE | DN_MULTISHOT) == 0) {
		for (int i = 0; i < ROUNDS; i++) {
			OK(i % 2 ? unlinkat(folder, "x", AT_REMOVEDIR) :
				   mkdirat(folder, "x", 0700));
			EQ(handled, i + 1);
		}
	} else {
		EQ(errno, EINVAL);
	}
	OK(rmdir(name));
	free(name);
}

int main(void)
{
	on_signal(SIGIO, handler, SA_RESTART);
	/* Each in a process of its own, where no file has signalled before. */
	for (int kind = 0; kind < 3; kind++) {
		pid_t child = OK(fork());

		if (child) {
			EQ(reap(child), 0);
			continue;
		}
		if (kind == 2)
			check_watched_folder();
		else
			check_async_pipe(kind);
		_exit(0);
	}
	join(start(do_nothing, 0));
	check_other_process();
}
