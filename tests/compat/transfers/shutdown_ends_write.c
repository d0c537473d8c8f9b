/* A write that waits on a full Unix socket ends when either end is shut down or the peer is closed,
 * by this process or another. It raises no SIGPIPE. */
#include "../io/files.h"
#include "skip.h"
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>

enum { OWN_END, PEER, PEER_ELSEWHERE, PEER_CLOSED, ENDINGS };
enum { WRITE, WRITEV, RECORD, PARTIAL, SENDFILE, WAYS };

static int ends[2], file;
static char bytes[1 << 20];

static void *write_more(void *way)
{
	long result;

	if ((long)way == WRITEV)
		result = writev(ends[0], &(struct iovec){ bytes, 100 }, 1);
	else if ((long)way == SENDFILE)
		result = sendfile(ends[0], file, &(off_t){ 0 }, 100);
	else
		result = write(ends[0], bytes, (long)way == PARTIAL ? sizeof bytes : 100);
	return (void *)(result < 0 ? -errno : result);
}

static void shut_peer(long unused)
{
	(void)unused;
	OK(shutdown(ends[1], SHUT_RD));
}

static void check(long which)
{
	long way = which / ENDINGS, ending = which % ENDINGS;

	alarm(5);
	OK(socketpair(AF_UNIX, way == RECORD ? SOCK_SEQPACKET : SOCK_STREAM, 0, ends));
	OK(setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &(int){ 1 << 16 }, sizeof(int)));
	while (way != PARTIAL && send(ends[0], bytes, 4096, MSG_DONTWAIT) > 0)
		continue;
	pthread_t writer = start_blocked(write_more, way);

	settle();
	if (ending == OWN_END)
		OK(shutdown(ends[0], SHUT_WR));
	else if (ending == PEER)
		shut_peer(0);
	else if (ending == PEER_ELSEWHERE)
		EQ(fails_apart("peer", shut_peer, 0), 0);
	else
		OK(close(ends[1]));
	long result = join(writer);

	if (way == PARTIAL)
		CHECK(CHECK(result, >, 0), <, sizeof bytes);
	else
		EQ(result, ending == PEER_CLOSED ? -ECONNRESET : -EPIPE);
}

/* Nothing ties the writer's number to the one that is shut down. */
static void check_other_numbers(long unused __attribute__((unused)))
{
	enum { ROUNDS = 50 };

	alarm(15);
	on_signal(SIGPIPE, SIG_IGN, 0); /* it may only seem to wait */
	for (int round = 0; round < ROUNDS; round++) {
		OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
		fill(ends[0]);
		pthread_t writer = start_blocked(write_more, WRITE);
		int other = OK(dup(ends[round % 2]));

		OK(shutdown(other, round % 2 ? SHUT_RD : SHUT_WR));
		EQ(join(writer), -EPIPE);
		OK(close(other) | close(ends[0]) | close(ends[1]));
	}
}

int main(void)
{
	char *name = temp_name(), label[32];
	int failed = 0;

	file = OK(mkstemp(name));
	OK(unlink(name));
	EQ(write(file, bytes, 100), 100);
	for (int which = 0; which < WAYS * ENDINGS; which++) {
		snprintf(label, sizeof label, "way %d, ending %d", which / ENDINGS,
			 which % ENDINGS);
		failed |= fails_apart(label, check, which);
	}
	return failed | fails_apart("other numbers", check_other_numbers, 0);
}
