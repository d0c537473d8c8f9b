/* A reply has the same result whether or not other threads wait to run: when it is sent, when the
 * socket is full or broken, and when its arguments are wrong. */
#include "io/files.h"

#include <limits.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

enum { SERVERS = 96, CONNECTIONS = 7, ROUNDS = 12, PAGE = 4096, LONG_REPLY = 30000 };
enum { WRITE, SEND, WRITEV, SENDMSG, CALLS };
enum { CLOSED, CLOSED_QUIETLY, RESET, UNMAPPED, TOO_MANY, FULL, DESCRIPTOR, ENDINGS };

static __thread volatile int broken_pipes;
static char *unmapped;

static void count_broken_pipe(int signal)
{
	broken_pipes += signal == SIGPIPE;
}

static long reply(int call, int fd, char *text, size_t length, int flags)
{
	struct iovec parts[] = { { text, 0 }, { text, 1 }, { text + 1, length - 1 } };

	if (call == WRITE || call == WRITEV)
		return call == WRITE ? write(fd, text, length) : writev(fd, parts, 3);
	if (call == SEND)
		return send(fd, text, length, flags);
	return sendmsg(fd, &(struct msghdr){ .msg_iov = parts, .msg_iovlen = 3 }, flags);
}

/* The thread is its own client, so it never has to wait, and the queue is never short. */
static void converse(const int ends[2], int call, long me)
{
	for (int round = 0; round < ROUNDS; round++) {
		char text[32] = "", heard[sizeof(text)];

		snprintf(text, sizeof(text), "%ld %d", me, round);
		EQ(reply(call, ends[0], text, sizeof(text), 0), sizeof(text));
		EQ(recv(ends[1], heard, sizeof(heard), MSG_WAITALL), sizeof(heard));
		EQ(memcmp(heard, text, sizeof(text)), 0);
		sched_yield();
	}
}

static void *hear_long_reply(void *fd)
{
	expect_pattern((int)(long)fd, 0, LONG_REPLY);
	return NULL;
}

static void send_long_reply(const int ends[2], int call)
{
	char *text = patterned(LONG_REPLY);

	set_option(ends[0], SO_SNDBUF, PAGE);
	pthread_t client = start(hear_long_reply, ends[1]);

	EQ(reply(call, ends[0], text, LONG_REPLY, 0), LONG_REPLY);
	join(client);
	free(text);
}

static void pass_descriptor(const int ends[2])
{
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(int))];
	} control = { { CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
	struct msghdr message = { .msg_iov = &(struct iovec){ (char[]){ 'x' }, 1 },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };
	int fd = STDIN_FILENO;

	memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
	EQ(sendmsg(ends[0], &message, 0), 1);
	EQ(recvmsg(ends[1], &message, 0), 1);
	EQ(message.msg_controllen, sizeof(control));
	memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
	OK(close(CHECK(fd, >, STDERR_FILENO)));
}

static void reset(int ends[2])
{
	struct pollfd server = { ends[0], 0, 0 };

	reset_connection(ends[1]);
	ends[1] = -1;
	EQ(poll(&server, 1, -1), 1);
}

static void end(int ends[2], int ending, int call)
{
	static struct iovec many[IOV_MAX + 1];
	char text[] = "bye";
	int has_flags = call == SEND || call == SENDMSG;

	broken_pipes = 0;
	if (ending == CLOSED || ending == CLOSED_QUIETLY) {
		OK(shutdown(ends[1], SHUT_RD));
		FAILS(reply(call, ends[0], text, sizeof(text), ending == CLOSED ? 0 : MSG_NOSIGNAL),
		      EPIPE);
	} else if (ending == RESET) {
		reset(ends);
		FAILS(reply(call, ends[0], text, sizeof(text), 0), ECONNRESET);
	} else if (ending == UNMAPPED) {
		FAILS(reply(call, ends[0], unmapped - 2, sizeof(text), 0), EFAULT);
	} else if (ending == TOO_MANY) {
		FAILS(syscall(SYS_writev, ends[0], many, IOV_MAX + 1), EINVAL);
	} else if (ending == FULL) {
		send_long_reply(ends, call);
	} else {
		pass_descriptor(ends);
	}
	EQ(broken_pipes, ending == CLOSED || (ending == CLOSED_QUIETLY && !has_flags));
}

static void *serve(void *index)
{
	long me = (long)index;

	for (int connection = 0; connection < CONNECTIONS; connection++) {
		int ends[2], call = (int)(me % CALLS), ending = (int)((me + connection) % ENDINGS);

		if (ending == RESET)
			tcp_pair(ends);
		else
			OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
		converse(ends, call, me);
		end(ends, ending, call);
		close(ends[0]);
		close(ends[1]);
	}
	return NULL;
}

int main(void)
{
	char *pages = mmap(NULL, 2L * PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	unmapped = pages + PAGE;
	OK(mprotect(unmapped, PAGE, PROT_NONE));
	on_signal(SIGPIPE, count_broken_pipe, 0);
	run_threads(SERVERS, serve);
}
