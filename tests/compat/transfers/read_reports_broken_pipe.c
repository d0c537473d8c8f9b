/* A socket reports its error once. With Multipath TCP a read can get EPIPE in that way, which must
 * not turn into a clean end. */
#include "io/files.h"
#include "skip.h"

static void await_event(int fd, short event)
{
	struct pollfd file = { fd, event, 0 };

	EQ(poll(&file, 1, -1), 1);
}

static void *read_after_reset(void *unused)
{
	struct sockaddr_in address;
	int listener = bound_to_loopback(SOCK_STREAM, &address);
	int fd = socket(AF_INET, SOCK_STREAM, IPPROTO_MPTCP);
	char byte;

	need(fd >= 0, "Multipath TCP");
	OK(listen(listener, 1));
	OK(connect(fd, &address, sizeof(address)));
	int peer = OK(accept(listener, NULL, NULL));

	put(peer, 'x');
	EQ(get(fd), 'x');
	OK(shutdown(peer, SHUT_WR));
	await_event(fd, POLLRDHUP);
	reset_connection(peer);
	await_event(fd, 0);
	long result = recv(fd, &byte, 1, MSG_DONTWAIT);

	need(result || getenv("WEFT_REQUIRE"), "a kernel that reports this error to a read");
	FAILS(result, EPIPE);
	EQ(recv(fd, &byte, 1, MSG_DONTWAIT), 0);
	return unused;
}

int main(void)
{
	join(start(read_after_reset, 0));
}
