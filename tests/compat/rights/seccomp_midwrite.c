/* A long write goes on to its end, although a filter for all threads comes to forbid every other
 * call that writes. */
#include "filters.h"
#include <sys/socket.h>
#include <sys/uio.h>

enum { SIZE = 2 << 20, ON_PIPE = 1 << 16 };
static char data[SIZE];
static int ends[2];

static void *send_all(void *call)
{
	struct iovec halves[] = { { data, SIZE / 2 }, { data + SIZE / 2, SIZE / 2 } };
	const struct msghdr message = { .msg_iov = halves, .msg_iovlen = 2 };

	if ((long)call == SYS_sendmsg)
		EQ(sendmsg(ends[1], &message, 0), SIZE);
	else if ((long)call == SYS_writev)
		EQ(writev(ends[1], halves, 2), SIZE);
	else
		EQ(syscall((long)call, ends[1], data, SIZE, 0, NULL, 0), SIZE);
	return NULL;
}

static void confine_midway(long how)
{
	int others[] = { SYS_write, SYS_writev, SYS_sendto, SYS_sendmsg, SYS_pwritev2 };
	const int call = (int)how & ~ON_PIPE;
	char piece[1 << 16];

	for (size_t i = 0; i < COUNT(others); i++)
		others[i] = others[i] == call ? SYS_pwritev2 : others[i];
	for (size_t i = 0; i < SIZE; i++)
		data[i] = (char)(i % 251);
	OK(how & ON_PIPE ? pipe(ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	pthread_t writer = start(send_all, call);

	EQ(get(ends[0]), data[0]);
	filter_calls(others, COUNT(others), SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW,
		     SECCOMP_FILTER_FLAG_TSYNC);
	for (long done = 1, got; done < SIZE; done += got) {
		got = CHECK(read(ends[0], piece, sizeof(piece)), >, 0);
		EQ(memcmp(piece, data + done, got), 0);
	}
	join(writer);
}

int main(void)
{
	need(prctl(PR_GET_SECCOMP) >= 0, "seccomp");
	return fails_apart("write to a pipe", confine_midway, SYS_write | ON_PIPE) |
	       fails_apart("writev to a pipe", confine_midway, SYS_writev | ON_PIPE) |
	       fails_apart("write", confine_midway, SYS_write) |
	       fails_apart("writev", confine_midway, SYS_writev) |
	       fails_apart("sendto", confine_midway, SYS_sendto) |
	       fails_apart("sendmsg", confine_midway, SYS_sendmsg);
}
