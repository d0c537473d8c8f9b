/* Making a thread does not depend on which abstract socket names other processes have bound. They
 * have no permissions, so any service that shares a network namespace relies on that. */
#include "check.h"
#include <ctype.h>
#include <sched.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>

enum { HOLDERS = 20, NAMES_EACH = 500 };
static int report[2], hold[2];
static char stem[100];

static void *nothing(void *arg)
{
	return arg;
}

/* Reports a name that is bound while it has a thread, if any, less the number at its end. */
static void *scout(void *arg)
{
	FILE *sockets = fopen("/proc/net/unix", "r");
	for (char line[300]; sockets && fgets(line, sizeof line, sockets);)
		if (sscanf(line, "%*[^@]@%99s", stem) == 1)
			break;
	for (size_t n = strlen(stem); n && isdigit(stem[n - 1]);)
		stem[--n] = 0;
	EQ(write(report[1], stem, sizeof stem), sizeof stem);
	return arg;
}

static void hold_names(int first)
{
	for (int i = first; i < first + NAMES_EACH; i++) {
		struct sockaddr_un name = { .sun_family = AF_UNIX };
		int length =
			snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "%.90s%d", stem, i);
		OK(bind(OK(socket(AF_UNIX, SOCK_STREAM, 0)), (void *)&name,
			offsetof(struct sockaddr_un, sun_path) + 1 + length));
	}
	put(report[1], 'b');
	OK(close(hold[1]));
	_exit(read(hold[0], stem, 1));
}

int main(void)
{
	if (unshare(CLONE_NEWNET) && unshare(CLONE_NEWUSER | CLONE_NEWNET))
		return puts("no private network namespace"), 77;
	OK(pipe(report));
	OK(pipe(hold));
	pid_t child = OK(fork());
	if (child == 0)
		_exit(join(start(scout, 0)));
	EQ(reap(child), 0);
	EQ(read(report[0], stem, sizeof stem), sizeof stem);

	for (int i = 0; i < HOLDERS; i++)
		if (OK(fork()) == 0)
			hold_names(i * NAMES_EACH);
	for (int i = 0; i < HOLDERS; i++)
		get(report[0]);
	run_threads(4, nothing);
	OK(close(hold[1]));
	while (wait(NULL) > 0) {
	}
}
