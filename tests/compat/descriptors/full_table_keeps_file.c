/* A read that has long been waiting never takes bytes from a newer socket with the same number,
 * even as the descriptor table fills. That is when a server drops idle connections to admit new
 * ones. */
#include "../io/files.h"
#include <stdatomic.h>
#include <sys/resource.h>

enum { READERS = 100, LIMIT = 300, TRIES = 10 };

static atomic_int stolen;

/* Nothing is ever sent on these sockets. */
static void *await_request(void *fd)
{
	char byte;
	if (read((long)fd, &byte, 1) > 0)
		stolen++;
	return NULL;
}

static int shed_load(int delay_us)
{
	int idle[READERS][2], newcomer[2];
	pid_t readers[READERS];
	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ LIMIT, LIMIT }));
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, newcomer));
	for (int i = 0; i < READERS; i++) {
		put(newcomer[1], 'n');
		OK(socketpair(AF_UNIX, SOCK_STREAM, 0, idle[i]));
		start_with_id(await_request, idle[i][0], &readers[i]);
	}
	for (int i = 0; i < READERS; i++)
		await_sleep(readers[i]);
	sleep_ms(150);
	while (dup(newcomer[1]) >= 0)
		continue;
	usleep(delay_us);
	for (int i = 0; i < READERS; i++) {
		OK(close(idle[i][0]));
		OK(dup(newcomer[0]));
	}
	sleep_ms(50);
	return stolen;
}

int main(void)
{
	int stolen_bytes = 0;
	for (int i = 0; i < TRIES; i++) {
		pid_t child = OK(fork());
		if (child == 0)
			_exit(shed_load(100 * i));
		stolen_bytes += OK(reap(child));
	}
	EQ(stolen_bytes, 0);
}
