/* What the cases about descriptors share. */
#pragma once

#include "kernel_threads.h"

#include <netinet/in.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* Long enough, mostly, for a thread to reach its call. A case must pass if it has not. */
static inline void settle(void)
{
	sleep_ms(30);
}

/* The start of a file, in a buffer that lasts until this thread's next call. */
static inline const char *text_at(int directory, const char *path)
{
	static __thread char text[8192];
	int fd = OK(openat(directory, path, O_RDONLY));

	text[OK(read(fd, text, sizeof(text) - 1))] = '\0';
	OK(close(fd));
	return text;
}

/* Under weft, waiting threads must not cost a kernel thread each. A busy machine gives some of them
 * leases on their way to the wait, if the policy allows any, and those take seconds to go. */
static inline void check_few_kernel_threads(void)
{
	enum { FEW = 40, PATIENCE_MS = 20000 };
	long until = now_ms() + (leases_are_forbidden() ? 0 : PATIENCE_MS), count;

	if (!getenv("WEFT_REQUIRE") || leases_are_forced())
		return;
	while ((count = count_kernel_threads()) >= FEW && now_ms() < until)
		sleep_ms(50);
	CHECK(count, <, FEW);
}

struct sleeper {
	pthread_t thread;
	_Atomic pid_t id;
	void *(*function)(void *);
	long argument;
};

static inline void *run_sleeper(void *data)
{
	struct sleeper *sleeper = data, copy = *sleeper;

	sleeper->id = gettid();
	return copy.function((void *)copy.argument);
}

static inline pthread_t start_with_id(void *(*function)(void *), long argument, pid_t *id)
{
	struct sleeper sleeper = { .function = function, .argument = argument };
	pthread_t thread = start(run_sleeper, (long)&sleeper);

	while (!(*id = sleeper.id))
		usleep(100);
	return thread;
}

static inline void await_sleep(pid_t id)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/self/task/%d/stat", id);
	while (!strstr(text_at(AT_FDCWD, path), ") S "))
		sleep_ms(5);
}

/* Starts a thread, and returns once it sleeps. */
static inline pthread_t start_blocked(void *(*function)(void *), long argument)
{
	pid_t id;
	pthread_t thread = start_with_id(function, argument, &id);

	sleep_ms(5);
	await_sleep(id);
	return thread;
}

static inline void *get_one(void *fd)
{
	return (void *)(long)get((int)(long)fd);
}

static inline int bound_to_loopback(int type, struct sockaddr_in *address)
{
	int fd = OK(socket(AF_INET, type, 0));
	socklen_t size = sizeof(*address);

	/* An address for each process: one address's ports would all be in TIME_WAIT before long.
	 */
	*address = (struct sockaddr_in){ AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK +
								      (getpid() % 65536 << 8)) } };
	OK(bind(fd, address, size));
	OK(getsockname(fd, address, &size));
	return fd;
}

static inline void set_option(int fd, int option, int value)
{
	OK(setsockopt(fd, SOL_SOCKET, option, &value, sizeof(value)));
}

static inline void set_timeout(int fd, int option, long ms)
{
	struct timeval span = { ms / 1000, ms % 1000 * 1000 };

	OK(setsockopt(fd, SOL_SOCKET, option, &span, sizeof(span)));
}

/* Its buffers are small, and so soon full. */
static inline void tcp_pair(int ends[2])
{
	struct sockaddr_in address;
	int listener = bound_to_loopback(SOCK_STREAM, &address);

	set_option(listener, SO_RCVBUF, 1 << 16);
	OK(listen(listener, 1));
	ends[1] = OK(socket(AF_INET, SOCK_STREAM, 0));
	set_option(ends[1], SO_SNDBUF, 1 << 16);
	OK(connect(ends[1], &address, sizeof(address)));
	ends[0] = OK(accept(listener, NULL, NULL));
	OK(close(listener));
}

static inline void reset_connection(int fd)
{
	OK(setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 }, sizeof(struct linger)));
	OK(close(fd));
}

/* Writes until a write would wait. Returns how much that took. */
static inline long fill(int fd)
{
	static const char block[4096];
	long total = 0, sent;

	OK(ioctl(fd, FIONBIO, &(int){ 1 }));
	while ((sent = write(fd, block, sizeof(block))) > 0)
		total += sent;
	EQ(errno, EAGAIN);
	OK(ioctl(fd, FIONBIO, &(int){ 0 }));
	return total;
}

static inline void drain(int fd, long length)
{
	char block[4096];

	while (length)
		length -= CHECK(read(fd, block, length < 4096 ? length : 4096), >, 0);
}

static inline char pattern(long offset)
{
	return (char)(offset % 251);
}

static inline char *patterned(long length)
{
	char *bytes = malloc(length);

	for (long i = 0; i < length; i++)
		bytes[i] = pattern(i);
	return bytes;
}

static inline void expect_pattern(int fd, long from, long to)
{
	char block[4096];

	while (from < to) {
		long got = CHECK(read(fd, block, to - from < 4096 ? to - from : 4096), >, 0);

		for (long i = 0; i < got; i++)
			EQ(block[i], pattern(from++));
	}
}

static inline int patterned_file(long length)
{
	char *name = temp_name(), *bytes = patterned(length);
	int fd = OK(mkstemp(name));

	OK(unlink(name));
	EQ(pwrite(fd, bytes, length, 0), length);
	free(bytes);
	free(name);
	return fd;
}

static inline void *do_nothing(void *unused)
{
	return unused;
}

static inline void ignore_signal(int signal __attribute__((unused)))
{
}

/* The first thread activates weft. */
static inline void activate(void)
{
	join(start(do_nothing, 0));
}
