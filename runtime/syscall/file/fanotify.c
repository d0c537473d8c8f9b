#include "syscall/file/fanotify.h"

#include <limits.h>
#include <linux/fanotify.h>
#include <sys/uio.h>

#include "base/text.h"
#include "io/headroom.h"
#include "sched/kernel/ids.h"
#include "sched/kernel/keeper.h"
#include "syscall/file/calls.h"
#include "syscall/file/io_call.h"

enum { VERDICT_UNKNOWN, VERDICT_GROUP, VERDICT_OTHER };
/* An event with a pidfd has two descriptors in 32 bytes, and the usual queue holds 16,384. */
enum { BYTES_PER_FD = 16, MOST_FDS = 2 << 14 };

PER_ACTIVATION _Atomic bool events_name_threads;

/* False at a limit on tasks. */
static bool follow(struct thread *self, pid_t id)
{
	long kernel_id = thread_promote_by_id(self, id, COUNT_PROMOTED_TRACING);

	if (kernel_id > 0)
		id_note_kernel_id(id, (pid_t)kernel_id);
	return kernel_id != -EAGAIN;
}

void fanotify_follow_new_thread(pid_t id)
{
	follow(NULL, id);
}

static bool follow_until_limit(struct thread *t, void *self)
{
	return !follow(self, LOAD(&t->id, relaxed));
}

static void follow_all(struct thread *self)
{
	STORE(&events_name_threads, true, seq_cst);
	thread_search(follow_until_limit, self);
}

long call_fanotify_init(struct thread *self)
{
	long fd = call_creating(self);
	struct descriptor *d = descriptor_at((int)fd);

	if (d)
		STORE(&d->fanotify, VERDICT_GROUP, relaxed);
	if (fd >= 0 && ARG(self, 0) & FAN_REPORT_TID)
		follow_all(self);
	return fd;
}

static void note_flags(const char *line, void *flags)
{
	const char *digits = text_after(line, "fanotify flags:");

	if (digits)
		text_number(&digits, 16, flags);
}

/* On the keeper, which can open a file without taking one of the program's fds. */
static long read_flags(void *data)
{
	const struct shown_fd *group = data;
	uint64_t flags = 0;
	char path[64];

	text_format(path, sizeof(path), "%s/fdinfo/%d", group->folder, group->fd);
	text_read_lines(path, note_flags, &flags);
	return (long)flags;
}

static bool is_named_group(int fd)
{
	return descriptor_has_name(fd, "anon_inode:[fanotify]") > 0;
}

bool fanotify_examine(struct thread *self, struct descriptor *d, int fd)
{
	if (!d)
		return LOAD(&events_name_threads, relaxed) && is_named_group(fd);
	if (LOAD(&d->fanotify, relaxed) != VERDICT_UNKNOWN)
		return LOAD(&d->fanotify, relaxed) == VERDICT_GROUP;
	descriptor_lock(d);
	bool is_group = is_named_group(fd);

	STORE(&d->fanotify, is_group ? VERDICT_GROUP : VERDICT_OTHER, relaxed);
	descriptor_unlock(d);
	if (!is_group || LOAD(&events_name_threads, relaxed))
		return is_group;
	struct shown_fd group = descriptor_show(fd);

	if (MAX(keeper_run(read_flags, &group), 0) & FAN_REPORT_TID)
		follow_all(self);
	return is_group;
}

static void import_group(int fd)
{
	if (is_named_group(fd))
		fanotify_examine(NULL, descriptor_at(fd), fd);
}

void fanotify_import(void)
{
	if (fanotify_was_open)
		descriptors_visit_open(import_group);
}

static void name_threads(char *events, size_t length)
{
	struct fanotify_event_metadata event;

	for (size_t at = 0; at + sizeof(event) <= length && !USER_READ(&event, events + at) &&
			    event.event_len >= sizeof(event);
	     at += event.event_len) {
		pid_t id = id_noted_for(event.pid);

		if (id != event.pid)
			USER_WRITE(events + at + offsetof(struct fanotify_event_metadata, pid),
				   &id);
	}
}

/* False past the last. The kernel reads into each by itself, so no event lies in two. */
static bool find_buffer(struct thread *self, size_t index, struct iovec *buffer)
{
	*buffer = (struct iovec){ POINTER_ARG(self, 1), ARG(self, 2) };
	if (self->call == SYS_read)
		return !index;
	return index < MIN(buffer->iov_len, IOV_MAX) &&
	       !USER_READ(buffer, (struct iovec *)ARG(self, 1) + index);
}

long fanotify_read(struct thread *self)
{
	struct io_call call = { .kind = KIND_EVENT };
	struct iovec buffer;

	for (size_t i = 0; find_buffer(self, i, &buffer); i++)
		call.brings = (int)MIN(call.brings + buffer.iov_len / BYTES_PER_FD, MOST_FDS);
	long result = io_call_whole(&call, self);
	size_t left = LOAD(&events_name_threads, acquire) ? MAX(result, 0) : 0;

	for (size_t i = 0; left && find_buffer(self, i, &buffer); i++) {
		name_threads(buffer.iov_base, MIN(buffer.iov_len, left));
		left -= MIN(buffer.iov_len, left);
	}
	if (result > 0)
		headroom_note_unseen(self);
	return result;
}
