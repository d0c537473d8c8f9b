#include "syscall/net/messages.h"

#include "io/fd/hidden.h"
#include "io/headroom.h"
#include "io/poller.h"
#include "syscall/call/timeout.h"
#include "syscall/file/io_call.h"
#include "syscall/net/calls.h"

enum { MOST_MESSAGES = 1024, MOST_RIGHTS = 253 };
/* Newer than the oldest supported kernel headers. */
enum { CONTROL_PIDFD = 4 };

struct batch {
	struct io_call call;
	struct mmsghdr *messages;
	unsigned wanted, done;
	int flags;
};

/* True if there were any. */
static bool visit_descriptors(const struct msghdr *message, void (*visit)(int fd))
{
	char *control = message->msg_control;
	struct cmsghdr header;
	bool found = false;

	for (size_t at = 0; at + sizeof(header) <= message->msg_controllen;
	     at += CMSG_ALIGN(header.cmsg_len)) {
		if (USER_READ(&header, control + at) || header.cmsg_len < sizeof(header) ||
		    header.cmsg_len > message->msg_controllen - at)
			break; /* the kernel will refuse it */
		if (header.cmsg_level != SOL_SOCKET ||
		    (header.cmsg_type != SCM_RIGHTS && header.cmsg_type != CONTROL_PIDFD))
			continue;
		for (size_t i = sizeof(header); i + sizeof(int) <= header.cmsg_len;
		     i += sizeof(int)) {
			int fd;

			if (USER_READ(&fd, control + at + i))
				return found;
			if (fd >= 0)
				visit(fd);
			found = true;
		}
	}
	return found;
}

/* Its traffic is likely to be the receiver's from now on. */
static void pass_on(int fd)
{
	descriptor_shared(fd);
	if (!descriptor_is_hidden(fd))
		poller_unwatch(fd);
}

bool message_share_descriptors(const struct msghdr *message)
{
	return visit_descriptors(message, pass_on);
}

int message_capacity(const struct msghdr *message)
{
	if (message->msg_controllen <= sizeof(struct cmsghdr))
		return 0;
	/* One more, for the sender's pidfd. */
	return (int)MIN((message->msg_controllen - sizeof(struct cmsghdr)) / sizeof(int),
			MOST_RIGHTS + 1);
}

static void admit(int fd)
{
	headroom_admit(thread_self(), fd);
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

static long block_for_batch(struct batch *b, int64_t deadline)
{
	struct timespec left = deadline_remaining(deadline);
	const long args[6] = { 0, (long)(b->messages + b->done), b->wanted - b->done, b->flags,
			       deadline == NEVER ? 0 : (long)&left };

	return io_call_block(&b->call, b->call.waiter.thread->call, args);
}

/* As in the kernel, the deadline is looked at only after a message has arrived. */
static long move_batch(struct batch *b, int64_t deadline)
{
	bool wants_all = b->call.direction == WRITING || !(b->flags & MSG_WAITFORONE);
	long moved;

	do {
		moved = io_call_retry(&b->call, attempt_batch);
		if (moved == ATTEMPT_IMPOSSIBLE)
			moved = block_for_batch(b, deadline);
		b->done += MAX(moved, 0);
		b->call.deadline = 0; /* each message has the socket's whole timeout */
	} while (moved > 0 && b->done < b->wanted && wants_all &&
		 (deadline == NEVER || clock_now() < deadline));
	return b->done ? b->done : moved;
}

static long move_as_asked(struct thread *self, struct batch *b, struct descriptor *d)
{
	struct timespec *timeout = b->call.direction == READING ? POINTER_ARG(self, 4) : NULL;
	int fd = INT_ARG(self, 0);
	int64_t deadline = NEVER;
	bool instant = !d || !b->wanted || b->flags & (MSG_DONTWAIT | MSG_ERRQUEUE) ||
		       descriptor_is_nonblocking(d, fd) ||
		       deadline_from_timespec(timeout, &deadline);

	b->call.dont_wait = instant;
	if (instant || b->call.kind != KIND_MESSAGE) /* a stream may take part of a message */
		return io_call_whole(&b->call, self);
	if (!deadline)
		b->wanted = 1;
	if (!io_call_begin(&b->call, self, d, fd))
		return -ERESTARTNOINTR;
	long result = move_batch(b, deadline);

	io_call_end(&b->call);
	if (result > 0)
		deadline_report_timespec(timeout, deadline);
	return result;
}

long call_mmsg(struct thread *self)
{
	int fd = INT_ARG(self, 0);
	struct descriptor *d = descriptor_at(fd);
	bool reading = self->call == SYS_recvmmsg;
	struct batch b = {
		.call = { .kind = descriptor_kind(d, fd),
			  .direction = reading ? READING : WRITING },
		.messages = POINTER_ARG(self, 1),
		.wanted = reading ? ARG(self, 2) : MIN((unsigned)ARG(self, 2), MOST_MESSAGES),
		.flags = INT_ARG(self, 3),
	};
	struct msghdr message;

	for (unsigned i = 0;
	     i < MIN(b.wanted, MOST_MESSAGES) && !USER_READ(&message, &b.messages[i]); i++) {
		if (reading)
			b.call.brings += message_capacity(&message);
		else
			b.call.passes |= message_share_descriptors(&message);
	}
	if (d && reading && b.flags & MSG_OOB) /* a read then stops short at the mark */
		STORE(&d->disturbed, true, seq_cst);
	long result = move_as_asked(self, &b, d);

	for (long i = 0; b.call.brings && i < result; i++)
		message_admit_descriptors(&b.messages[i].msg_hdr);
	return result;
}
