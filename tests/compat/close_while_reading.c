/* shutdown wakes a blocked reader or acceptor; close does not. After close the reader stays on
 * the old socket and takes nothing from a new one that reuses the descriptor number. */
#include "check.h"
#include <sys/ioctl.h>
#include <sys/socket.h>

static char received[2];

static void *reader(void *fd)
{
	return (void *)recv((long)fd, received, 2, MSG_WAITALL);
}

static void *acceptor(void *fd)
{
	FAILS(accept((long)fd, NULL, NULL), EINVAL);
	return NULL;
}

/* Once the first of its two bytes is gone, the reader is certainly inside the call. */
static pthread_t blocked_reader(int ends[2])
{
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	put(ends[1], 'a');
	pthread_t t = start(reader, ends[0]);
	for (int unread = 1; unread; sleep_ms(1))
		OK(ioctl(ends[0], FIONREAD, &unread));
	return t;
}

static void *test(void *arg)
{
	int old[2], new[2];
	pthread_t t = blocked_reader(old);
	OK(shutdown(old[0], SHUT_RD));
	EQ(join(t), 1);

	int server = OK(socket(AF_UNIX, SOCK_STREAM, 0));
	OK(bind(server, &(struct sockaddr){ .sa_family = AF_UNIX }, sizeof(sa_family_t)));
	OK(listen(server, 1));
	t = start(acceptor, server);
	sleep_ms(20);
	OK(shutdown(server, SHUT_RDWR));
	join(t);

	t = blocked_reader(old);
	OK(close(old[0]));
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, new));
	EQ(new[0], old[0]);
	put(new[1], 'n');
	sleep_ms(20);
	EQ(pthread_tryjoin_np(t, NULL), EBUSY);
	put(old[1], 'o');
	EQ(join(t), 2);
	EQ(received[1], 'o');
	EQ(get(new[0]), 'n');
	return arg;
}

int main(void)
{
	join(start(test, 0));
}
