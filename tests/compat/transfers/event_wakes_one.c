/* Of a crowd that waits on one file, an event wakes only as many as it has work for, and leaves
 * nobody asleep who could go on. */
#include "../io/files.h"

enum { WAITERS = 100, PAGE = 4096, BURST = 16 };

static atomic_int served;

static void await_served(int wanted)
{
	while (served < wanted)
		sleep_ms(1);
}

/* The kernel counts those that fail too. */
static long writes_tried(void)
{
	const char *field = strstr(text_at(AT_FDCWD, "/proc/self/io"), "syscw:");

	return strtol(field + strlen("syscw:"), NULL, 10);
}

static void *write_page(void *fd)
{
	static const char page[PAGE];

	EQ(write((int)(long)fd, page, PAGE), PAGE);
	served++;
	return NULL;
}

static void check_writers(void)
{
	static char room[BURST * PAGE];
	pthread_t writers[WAITERS];
	int ends[2];

	OK(pipe(ends));
	EQ(fill(ends[1]), sizeof(room));
	for (int i = 0; i < WAITERS; i++)
		writers[i] = start(write_page, ends[1]);
	settle();
	EQ(read(ends[0], room, sizeof(room)), sizeof(room));
	await_served(BURST);
	long before = writes_tried();

	for (int i = BURST; i < WAITERS; i++) {
		drain(ends[0], PAGE);
		await_served(i + 1);
	}
	CHECK(writes_tried() - before, <, 8 * WAITERS);
	for (int i = 0; i < WAITERS; i++)
		join(writers[i]);
}

static void *write_to_nobody(void *fd)
{
	FAILS(write((int)(long)fd, "x", 1), EPIPE);
	return NULL;
}

static void check_all_hear_of_break(void)
{
	pthread_t writers[BURST];
	int ends[2];

	OK(pipe(ends));
	fill(ends[1]);
	for (int i = 0; i < BURST; i++)
		writers[i] = start_blocked(write_to_nobody, ends[1]);
	OK(close(ends[0]));
	for (int i = 0; i < BURST; i++)
		join(writers[i]);
}

static void *accept_one(void *listener)
{
	OK(close(OK(accept((int)(long)listener, NULL, NULL))));
	return NULL;
}

static void check_burst_of_connections(void)
{
	struct sockaddr_in address;
	int listener = bound_to_loopback(SOCK_STREAM, &address);
	pthread_t acceptors[WAITERS];

	OK(listen(listener, WAITERS));
	for (int i = 0; i < WAITERS; i++)
		acceptors[i] = start(accept_one, listener);
	settle();
	for (int i = 0; i < WAITERS; i++) {
		int fd = OK(socket(AF_INET, SOCK_STREAM, 0));

		OK(connect(fd, &address, sizeof(address)));
		OK(close(fd));
		if (i % BURST == 0)
			sleep_ms(1);
	}
	for (int i = 0; i < WAITERS; i++)
		join(acceptors[i]);
}

int main(void)
{
	activate();
	signal(SIGPIPE, SIG_IGN);
	check_all_hear_of_break();
	check_burst_of_connections();
	if (access("/proc/self/io", R_OK))
		return puts("no accounting of I/O"), 77;
	check_writers();
}
