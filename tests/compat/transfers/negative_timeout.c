/* A socket with a negative timeout never waits, though the timeout reads back as none. A duplicate
 * and an accepted connection have it too, and it may be older than any thread. */
#include "skip.h"
#include <dlfcn.h>
#include <netinet/in.h>
#include <sys/socket.h>

static char bytes[4096];

static void set_timeout(int fd, int option, long seconds)
{
	OK(setsockopt(fd, SOL_SOCKET, option, &(struct timeval){ seconds, 0 },
		      sizeof(struct timeval)));
}

static void *put_later(void *fd)
{
	sleep_ms(50);
	put((int)(long)fd, 'x');
	return NULL;
}

static void check_pair(void)
{
	int ends[2];

	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	set_timeout(ends[0], SO_RCVTIMEO, -1);
	FAILS(read(ends[0], bytes, 1), EAGAIN);
	FAILS(read(ends[0], bytes, 1), EAGAIN);
	FAILS(read(OK(dup(ends[0])), bytes, 1), EAGAIN);
	set_timeout(ends[0], SO_SNDTIMEO, -1);
	while (write(ends[0], bytes, sizeof bytes) > 0)
		continue;
	EQ(errno, EAGAIN);
	set_timeout(ends[0], SO_RCVTIMEO, 0);
	pthread_t writer = start(put_later, ends[1]);

	EQ(get(ends[0]), 'x');
	join(writer);
}

static void *check_listener(void *unused)
{
	struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) }, { 0 } };
	int listener = OK(socket(AF_INET, SOCK_STREAM, 0)), fd;

	OK(bind(listener, &address, sizeof address));
	OK(getsockname(listener, &address, &(socklen_t){ sizeof address }));
	OK(listen(listener, 1));
	set_timeout(listener, SO_RCVTIMEO, -1);
	FAILS(accept(listener, NULL, NULL), EAGAIN);
	OK(connect(OK(socket(AF_INET, SOCK_STREAM, 0)), &address, sizeof address));
	while ((fd = accept(listener, NULL, NULL)) < 0)
		EQ(errno, EAGAIN);
	FAILS(read(fd, bytes, 1), EAGAIN);
	return unused;
}

static void *expect_no_wait(void *fd)
{
	FAILS(read((int)(long)fd, bytes, 1), EAGAIN);
	return NULL;
}

static void check_early(long unused __attribute__((unused)))
{
	int ends[2];

	alarm(10);
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	EQ(dlsym(RTLD_DEFAULT, "no such symbol"), NULL);
	set_timeout(ends[0], SO_RCVTIMEO, -1);
	CHECK(dlerror(), !=, NULL); /* the first setsockopt has no business with the loader */
	join(start(expect_no_wait, ends[0]));
}

int main(void)
{
	EQ(fails_apart("before the first thread", check_early, 0), 0);
	alarm(10);
	join(start(check_listener, 0));
	check_pair();
}
