/* splice.c - sendfile, splice, tee and vmsplice. A flag keeps a pipe from waiting. A socket has no
 * such flag: the carrier makes the call if the socket is ready for all of it, and otherwise it is a
 * brief call. Whatever else may block is left to the pool. */
#include <fcntl.h>
#include <linux/sock_diag.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "syscall/net/brief_call.h"
#include "syscall/net/calls.h"

struct splice {
	struct io_call ends[2]; /* by direction */
	struct thread *thread;
	long args[6];
	int fd_index[2], length_index, flags_index; /* in args; there may be no flags */
	bool cut; /* the last attempt may have moved less than the blocking call would */
};

static bool can_wait(const struct io_call *end)
{
	return end->kind == KIND_PIPE || kind_is_stream(end->kind);
}

/* What the send buffer still takes, in the kernel's own reckoning. */
static long send_space(struct io_call *end)
{
	uint32_t memory[SK_MEMINFO_VARS] = { 0 };
	socklen_t size = sizeof(memory);

	sys(SYS_getsockopt, io_call_fd(end), SOL_SOCKET, SO_MEMINFO, memory, &size);
	return (long)memory[SK_MEMINFO_SNDBUF] -
	       MAX(memory[SK_MEMINFO_WMEM_ALLOC], memory[SK_MEMINFO_WMEM_QUEUED]);
}

static bool socket_stalls(struct io_call *end)
{
	return end->direction == READING ? !io_call_poll(end, POLLIN) : send_space(end) <= 0;
}

/* The kernel counts its own records against the buffer too. */
static bool socket_is_ready(struct splice *s, struct io_call *end)
{
	if (end->direction == READING)
		return !socket_stalls(end);
	long length = s->args[s->length_index];
	int unread = 0;

	if (s->ends[READING].kind == KIND_PIPE &&
	    !sys(SYS_ioctl, io_call_fd(&s->ends[READING]), FIONREAD, &unread))
		length = MIN(length, unread);
	return length < send_space(end) / 2;
}

static void set_busy(struct splice *s, bool busy)
{
	readiness_set_busy(&s->ends[READING].waiter, busy);
	readiness_set_busy(&s->ends[WRITING].waiter, busy);
}

static long attempt_briefly(struct splice *s, enum direction socket, const long args[6])
{
	struct brief_call brief = {
		.number = s->thread->call,
		.args = args,
		.end = &s->ends[socket],
		.other = &s->ends[!socket],
		.end_index = s->fd_index[socket],
		.other_index = s->fd_index[!socket],
		.stalls = socket_stalls,
	};

	s->cut = true;
	return brief_call(&brief);
}

static long attempt(struct splice *s)
{
	struct io_call *socket = NULL;
	long args[6];

	memcpy(args, s->args, sizeof(args));
	if (s->flags_index)
		args[s->flags_index] |= SPLICE_F_NONBLOCK;
	for (int i = READING; i <= WRITING; i++) {
		args[s->fd_index[i]] = io_call_fd(&s->ends[i]);
		if (kind_is_socket(s->ends[i].kind))
			socket = &s->ends[i];
	}
	s->cut = false;
	if (!socket)
		return thread_syscall(s->thread, s->thread->call, args);
	if (!socket_is_ready(s, socket))
		return attempt_briefly(s, socket->direction, args);
	/* If it blocks after all, the monitor rescues the carrier. */
	set_busy(s, false);
	long result = syscall_in_full(s->thread, s->thread->call, args);

	set_busy(s, true);
	return result;
}

/* Positive after a hang-up, which may end the call however the other file stands. */
static long attempt_readiness(struct io_call *end)
{
	int events = io_call_poll(end, end->direction == READING ? POLLIN : POLLOUT);

	return events ? events & (POLLERR | POLLHUP) : -EAGAIN;
}

static long await_both_ends(struct splice *s)
{
	long over = 0;

	/* As in the kernel, a pipe comes before a socket. */
	for (int step = 0; step < 2 && !over; step++) {
		int i = kind_is_socket(s->ends[READING].kind) ? !step : step;

		if (!can_wait(&s->ends[i]))
			continue;
		readiness_set_busy(&s->ends[!i].waiter, false);
		over = io_call_retry(&s->ends[i], attempt_readiness);
		readiness_set_busy(&s->ends[!i].waiter, true);
	}
	return MIN(over, 0);
}

static long block(struct splice *s)
{
	for (int i = READING; i <= WRITING; i++)
		readiness_block(&s->ends[i].waiter, &s->args[s->fd_index[i]]);
	return pool_syscall_in_full(s->thread, s->thread->call, s->args);
}

/* A socket takes all that the other end has. A hang-up is left for the next call to report. */
static bool has_more(struct splice *s)
{
	int unread = 1;

	if (!kind_is_socket(s->ends[WRITING].kind) || !s->args[s->length_index] ||
	    io_call_poll(&s->ends[WRITING], 0) & POLLHUP)
		return false;
	if (s->ends[READING].kind == KIND_PIPE)
		sys(SYS_ioctl, io_call_fd(&s->ends[READING]), FIONREAD, &unread);
	return unread;
}

static long move_all(struct splice *s)
{
	/* The ends can look ready while the call would wait, as with zero-copy completions. */
	enum { MOST_FAILURES = 4 };
	long done = 0, moved;

	for (unsigned failures = 0;;) {
		moved = failures < MOST_FAILURES ? attempt(s) : ATTEMPT_IMPOSSIBLE;
		failures = moved == -EAGAIN ? failures + 1 : 0;
		if (moved == -EAGAIN && !(moved = await_both_ends(s)) && (!done || has_more(s)))
			continue;
		if (moved == ATTEMPT_IMPOSSIBLE) {
			moved = block(s);
			break;
		}
		if (moved <= 0)
			break;
		s->args[s->length_index] -= moved;
		if (!s->cut || !has_more(s))
			break;
		done += moved;
		s->ends[WRITING].deadline = 0; /* each piece has the socket's whole timeout */
	}
	return moved < 0 && done ? done : done + moved;
}

enum route { DIRECT, POOL, EMULATE };

static enum route choose_route(struct splice *s, struct descriptor *files[2])
{
	bool flagged = s->flags_index && s->args[s->flags_index] & SPLICE_F_NONBLOCK;
	unsigned blocking = 0, odd = 0;

	for (int i = READING; i <= WRITING; i++) {
		struct io_call *end = &s->ends[i];
		int fd = (int)s->args[s->fd_index[i]];

		files[i] = descriptor_at(fd);
		/* It may be unable to take the input that wakes it, and tee never does. */
		*end = (struct io_call){ .kind = descriptor_kind(files[i], fd),
					 .direction = i,
					 .only_looks = true };
		if (end->kind == KIND_UNKNOWN)
			return DIRECT;
		if (end->kind == KIND_FILE || end->kind == KIND_INSTANT)
			continue;
		bool blocks = !(flagged && end->kind == KIND_PIPE) &&
			      !descriptor_is_nonblocking(files[i], fd);

		blocking += blocks;
		odd += !blocks || flagged || !can_wait(end) ||
		       (!s->flags_index && (end->kind == KIND_PIPE || i == READING));
	}
	if (!blocking || s->args[s->length_index] <= 0)
		return DIRECT;
	return odd ? POOL : EMULATE;
}

static long run(struct splice *s)
{
	struct descriptor *files[2];

	memcpy(s->args, s->thread->context.args, sizeof(s->args));
	enum route route = choose_route(s, files);

	if (route == DIRECT)
		return call_directly_in_full(s->thread);
	s->args[s->length_index] = MIN(s->args[s->length_index], LARGEST_TRANSFER);
	for (int i = READING; i <= WRITING; i++) {
		if (!io_call_begin(&s->ends[i], s->thread, files[i],
				   (int)s->args[s->fd_index[i]])) {
			if (i == WRITING)
				io_call_end(&s->ends[READING]);
			return -ERESTARTNOINTR;
		}
	}
	for (int i = READING; i <= WRITING; i++)
		s->ends[i].waiter.partner = &s->ends[!i].waiter;
	long result = route == POOL ? block(s) : move_all(s);

	io_call_end(&s->ends[READING]);
	io_call_end(&s->ends[WRITING]);
	return result;
}

long call_sendfile(struct thread *self)
{
	return run(&(struct splice){ .thread = self, .fd_index = { 1, 0 }, .length_index = 3 });
}

long call_splice(struct thread *self)
{
	bool copies = self->call == SYS_tee;

	return run(&(struct splice){ .thread = self,
				     .fd_index = { 0, copies ? 1 : 2 },
				     .length_index = copies ? 2 : 4,
				     .flags_index = copies ? 3 : 5 });
}

/* It waits whatever the pipe's own mode is. */
long call_vmsplice(struct thread *self)
{
	const long args[6] = { ARG(self, 0), ARG(self, 1), ARG(self, 2),
			       ARG(self, 3) | SPLICE_F_NONBLOCK };
	long result = thread_syscall(self, SYS_vmsplice, args);

	return result == -EAGAIN && !(ARG(self, 3) & SPLICE_F_NONBLOCK) ? call_on_pool(self) :
									  result;
}
