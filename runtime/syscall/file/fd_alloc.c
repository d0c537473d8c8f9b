#include "syscall/file/fd_alloc.h"

#include <fcntl.h>

#include "io/headroom.h"
#include "io/poll_safety.h"
#include "io/reopening.h"
#include "syscall/file/calls.h"

OUT_OF_LINE bool call_uses_fd(const struct thread *self, unsigned argument)
{
	char first = 0;

	if (self->row->has_paths)
		USER_READ(&first, ARG(self, argument + 1));
	return first != '/';
}

static long call_with_headroom(struct thread *self, int first)
{
	unsigned misses = 0;
	long result;

	do {
		taking_begin(self, self->call == SYS_ioctl ? TAKES_LAST : TAKES_FIRST);
		result = call_directly(self);
		taking_end(self);
	} while (unlikely(result == -EMFILE) && headroom_reclaim(self, first, &misses));
	return result;
}

long create_from(struct thread *self, int first)
{
	if (first > 0)
		headroom_prepare_from(self, first);
	long fd = call_with_headroom(self, first);

	if (fd >= 0)
		headroom_admit(self, (int)fd);
	return fd;
}

long call_creating(struct thread *self)
{
	if (self->call == SYS_userfaultfd)
		STORE(&process_serves_pages, true, seq_cst);
	if (self->call == SYS_pidfd_getfd) /* the process may be this one */
		descriptor_shared(INT_ARG(self, 1));
	long fd = create_from(self, 0);

	if (fd < 0)
		return fd;
	if (self->call == SYS_eventfd || self->call == SYS_eventfd2)
		descriptor_created((int)fd, KIND_EVENT);
	poll_safety_note_created((int)fd, self->call);
	return fd;
}

/* Some requests make a descriptor, and return it or store it. No list of them is complete, so the
 * result is taken for one if it names a file that has not been seen. */
long call_maybe_creating(struct thread *self)
{
	long result = call_with_headroom(self, 0);

	if (result <= 0 || result > INT32_MAX || descriptor_is_hidden((int)result))
		return result;
	struct descriptor *d = descriptor_peek((int)result);

	if ((!d || !descriptor_is_in_use(d)) && sys(SYS_fcntl, result, F_GETFD) >= 0)
		headroom_note_use(self, (int)result);
	return result;
}

long call_storing(struct thread *self)
{
	long result = call_maybe_creating(self);

	if (result >= 0)
		headroom_note_unseen(self);
	return result;
}

long create_pair(struct thread *self, int *ends, enum file_kind kind)
{
	long result = call_with_headroom(self, 0);
	struct descriptor *made[2] = { NULL, NULL };

	for (int i = 0; i < 2 && !result; i++) {
		int fd;

		if (USER_READ(&fd, &ends[i]))
			break;
		headroom_admit(self, fd);
		descriptor_created(fd, kind);
		made[i] = descriptor_peek(fd);
	}
	for (int i = 0; i < 2 && made[0] && made[1]; i++)
		STORE(&made[i]->peer, made[!i], relaxed);
	return result;
}
