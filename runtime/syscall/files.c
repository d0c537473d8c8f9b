#include "syscall/files.h"

#include <sys/uio.h>

#include "io/ring.h"
#include "syscall/calls.h"

long file_read_write(struct thread *self, struct descriptor *d, enum file_kind kind)
{
	if (kind == KIND_HIDDEN)
		return -EBADF;
	if (kind == KIND_SYNCHRONOUS_FILE ||
	    (kind == KIND_OTHER && !descriptor_is_nonblocking(d, INT_ARG(self, 0))))
		return call_on_pool(self);
	return call_directly(self);
}

static long transfer_slowly(struct thread *self, long done)
{
	const long args[6] = { ARG(self, 0), ARG(self, 1) + done, ARG(self, 2) - done,
			       ARG(self, 3) + done };
	struct operation operation = {
		.opcode = self->call == SYS_pread64 ? IORING_OP_READ : IORING_OP_WRITE,
		.fd = (int)args[0],
		.buffer = (void *)args[1],
		.length = args[2],
		.offset = args[3],
	};
	long result = ring_file_operation(self, &operation);

	/* The ring raises no SIGXFSZ. */
	if (result == RING_DECLINED || result == -EFBIG)
		result = pool_syscall(self, self->call, args);
	return result < 0 && done ? done : done + result;
}

/* Takes what the page cache has, and leaves the rest to the ring. */
static long read_cached(struct thread *self, struct descriptor *d)
{
	long done = 0, got;

	do {
		struct iovec rest = { (char *)POINTER_ARG(self, 1) + done, ARG(self, 2) - done };
		const long args[6] = { ARG(self, 0),	    (long)&rest, 1,
				       ARG(self, 3) + done, 0,		 RWF_NOWAIT };

		got = thread_syscall(self, SYS_preadv2, args);
		done += MAX(got, 0);
	} while (got > 0 && done < ARG(self, 2));
	if (got == -EOPNOTSUPP) {
		STORE(&d->refuses_nowait, true, relaxed);
		return call_directly(self);
	}
	if (got == -EAGAIN || (got < 0 && done))
		return transfer_slowly(self, done);
	return got < 0 ? got : done;
}

long call_positioned(struct thread *self)
{
	struct descriptor *d = descriptor_at(INT_ARG(self, 0));
	enum file_kind kind = descriptor_kind(d, INT_ARG(self, 0));
	bool plain = (self->call == SYS_pread64 || self->call == SYS_pwrite64) &&
		     ARG(self, 3) >= 0 && ARG(self, 2) > 0 && ARG(self, 2) <= INT32_MAX;

	if (plain && kind == KIND_SYNCHRONOUS_FILE)
		return transfer_slowly(self, 0);
	if (plain && kind == KIND_FILE && self->call == SYS_pread64 &&
	    !LOAD(&d->refuses_nowait, relaxed))
		return read_cached(self, d);
	/* With an offset of -1, preadv2 and pwritev2 work on anything. */
	if (kind_is_socket(kind) || kind == KIND_PIPE || kind == KIND_EVENT)
		kind = KIND_OTHER;
	return file_read_write(self, d, kind);
}

long call_sync(struct thread *self)
{
	struct operation operation = {
		.opcode = IORING_OP_FSYNC,
		.fd = INT_ARG(self, 0),
		.flags = self->call == SYS_fdatasync ? IORING_FSYNC_DATASYNC : 0,
	};
	long result = ring_file_operation(self, &operation);

	return result == RING_DECLINED ? call_on_pool(self) : result;
}
