#include "syscall/net/messages.h"

#include "io/fd/hidden.h"
#include "io/fd/room.h"
#include "syscall/file/io_call.h"
#include "syscall/net/calls.h"
#include "syscall/timeout.h"

enum { MOST_MESSAGES = 1024 };

struct batch {
	struct io_call call;
	struct mmsghdr *messages;
	unsigned wanted, done;
	int flags;
};

/* Replaces each descriptor in the control data with what `visit` returns. */
static void visit_descriptors(const struct msghdr *message, int (*visit)(int fd))
{
	char *control = message->msg_control;
	struct cmsghdr header;

	for (size_t at = 0; at + sizeof(header) <= message->msg_controllen;
	     at += CMSG_ALIGN(header.cmsg_len)) {
		if (USER_READ(&header, control + at) || header.cmsg_len < sizeof(header) ||
		    header.cmsg_len > message->msg_controllen - at)
			return; /* the kernel will refuse it */
		if (header.cmsg_level != SOL_SOCKET || header.cmsg_type != SCM_RIGHTS)
			continue;
		for (size_t i = sizeof(header); i + sizeof(int) <= header.cmsg_len;
		     i += sizeof(int)) {
			int given, fd;

			if (USER_READ(&given, control + at + i))
				return;
			fd = visit(given);
			if (fd != given)
				USER_WRITE(control + at + i, &fd);
		}
	}
}

static int share(int fd)
{
	descriptor_shared(fd);
	return fd;
}

void message_share_descriptors(const struct msghdr *message)
{
	visit_descriptors(message, share);
}

/* A descriptor that finds no number is lost, with no second try. So room is made ahead of need. */
static int admit(int fd)
{
	fd = room_settle(thread_self(), fd, 0);
	if (unlikely(descriptor_is_hidden(fd + 1)))
		room_free(thread_self(), fd + 1);
	return fd;
}

void message_admit_descriptors(const struct msghdr *address)
{
	struct msghdr message;

	if (!USER_READ(&message, address))
		visit_descriptors(&message, admit);
}

static long attempt_batch(struct io_call *call)
{
	struct batch *b = (struct batch *)call;

	/* A call that has received something leaves the socket's error for the next call. */
	if (b->done && call->direction == READING && io_call_poll(call, 0) & POLLERR)
		return 0;
	return sys(call->waiter.thread->call, io_call_fd(call), b->messages + b->done,
		   b->wanted - b->done, b->flags | MSG_DONTWAIT, NULL);
}

/* As in the kernel, the deadline is looked at only after a message has arrived. */
static long move_batch(struct batch *b, int64_t deadline)
{
	bool wants_all = b->call.direction == WRITING || !(b->flags & MSG_WAITFORONE);
	long moved;

	do {
		moved = io_call_retry(&b->call, attempt_batch);
		if (moved == ATTEMPT_IMPOSSIBLE)
			moved = io_call_block(
				&b->call, b->call.waiter.thread->call,
				(long[6]){ 0, (long)(b->messages + b->done), 1, b->flags });
		b->done += MAX(moved, 0);
		b->call.deadline = 0; /* each message has the socket's whole timeout */
	} while (moved > 0 && b->done < b->wanted && wants_all &&
		 (deadline == NEVER || clock_now() < deadline));
	return b->done ? b->done : moved;
}

long call_mmsg(struct thread *self)
{
	int fd = INT_ARG(self, 0);
	struct descriptor *d = descriptor_at(fd);
	bool reading = self->call == SYS_recvmmsg;
	struct timespec *timeout = reading ? POINTER_ARG(self, 4) : NULL;
	struct batch b = {
		.call = { .kind = descriptor_kind(d, fd),
			  .direction = reading ? READING : WRITING },
		.messages = POINTER_ARG(self, 1),
		.wanted = reading ? ARG(self, 2) : MIN((unsigned)ARG(self, 2), MOST_MESSAGES),
		.flags = INT_ARG(self, 3),
	};
	struct msghdr message;
	int64_t deadline;

	for (unsigned i = 0; !reading && i < b.wanted && !USER_READ(&message, &b.messages[i]); i++)
		message_share_descriptors(&message);
	if (!d || !b.wanted || b.flags & (MSG_DONTWAIT | MSG_ERRQUEUE) ||
	    descriptor_is_nonblocking(d, fd) || deadline_from_timespec(timeout, &deadline))
		return call_directly(self);
	if (b.call.kind != KIND_MESSAGE) /* a stream may take part of a message */
		return io_call_on_pool(self, fd);
	if (!deadline)
		b.wanted = 1;
	io_call_begin(&b.call, self, d, fd);
	long result = move_batch(&b, deadline);

	io_call_end(&b.call);
	if (result > 0)
		deadline_report_timespec(timeout, deadline);
	return result;
}
