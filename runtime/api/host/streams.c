/* glibc's list of streams is read without its lock, whose holder may be waiting for this thread. */
#include "api/host/streams.h"

#include <stdio.h>

#include "arch/user.h"

enum { MOST_WALKS = 100, MOST_STREAMS = 1 << 22 };
enum { FLAG_NO_WRITES = 0x8, FLAG_IS_LISTED = 0x80, FLAGS_MAGIC_SHIFT = 16, FLAGS_MAGIC = 0xfbad };

struct stream_lock {
	int word, depth;
	uintptr_t owner;
};

extern FILE *all_streams __asm__("_IO_list_all");

/* One from fopencookie() has no descriptor, but is locked while its function writes. */
static bool carries(struct thread *self, int fd, const void *lock_at)
{
	struct stream_lock held;

	if (fd >= 0)
		return fd == (int)self->context.args[0];
	return !USER_READ(&held, lock_at) && held.owner == self->context.tls;
}

enum finding { FOUND, ABSENT, TORN };

static enum finding walk(struct thread *self, const FILE **last)
{
	const FILE *stream = __atomic_load_n(&all_streams, __ATOMIC_ACQUIRE), *next;

	for (unsigned seen = 0; stream; stream = next) {
		const void *lock_at;
		unsigned flags;
		int fd;

		/* The flags come last, and show that the stream had not been closed. */
		if (USER_READ(&next, &stream->_chain) || USER_READ(&fd, &stream->_fileno) ||
		    USER_READ(&lock_at, &stream->_lock) || USER_READ(&flags, &stream->_flags) ||
		    flags >> FLAGS_MAGIC_SHIFT != FLAGS_MAGIC || !(flags & FLAG_IS_LISTED) ||
		    ++seen > MOST_STREAMS)
			return TORN;
		if (!(flags & FLAG_NO_WRITES) && carries(self, fd, lock_at))
			return FOUND;
		*last = stream;
	}
	return ABSENT;
}

/* A walk that meets a stream which is being opened ends early, so two must end at the same one. */
bool streams_may_own_output(struct thread *self)
{
	const FILE *earlier_end = NULL;

	for (unsigned walks = 0; walks < MOST_WALKS; walks++) {
		const FILE *end = NULL;
		enum finding finding = walk(self, &end);

		if (finding == FOUND || (finding == ABSENT && end == earlier_end))
			return finding == FOUND;
		earlier_end = end;
	}
	return true;
}
