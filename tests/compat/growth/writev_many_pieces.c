/* A blocking writev that has to wait costs little more in 1,024 pieces than in one. Brokers and
 * loggers gather many small records into one call, for a reader that may lag. */
#include "steps.h"
#include <sys/socket.h>
#include <sys/uio.h>

enum { PIECES = 1024, BYTES = PIECES * 64, TRIES = 50, STEPS_FOR_A_PIECE = 16 };

static int ends[2];

static void *drain(void *unused)
{
	static char data[BYTES];

	while (OK(read(ends[1], data, sizeof data)))
		continue;
	return unused;
}

static void write_in(long pieces)
{
	static char data[BYTES];
	static struct iovec vector[PIECES];

	for (long i = 0; i < pieces; i++)
		vector[i] = (struct iovec){ data + BYTES / pieces * i, BYTES / pieces };
	EQ(writev(ends[0], vector, pieces), BYTES);
}

int main(void)
{
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	OK(setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &(int){ 16 << 10 }, sizeof(int)));
	pthread_t reader = start(drain, 0);
	long whole = fewest_steps(TRIES, write_in, 1),
	     pieces = fewest_steps(TRIES, write_in, PIECES);

	dprintf(2, "%ld steps in one piece, %ld in many\n", whole, pieces);
	CHECK(pieces, <=, whole + PIECES * STEPS_FOR_A_PIECE);
	OK(close(ends[0]));
	join(reader);
}
