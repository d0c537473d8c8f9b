#include "syscall/file/fd_alloc.h"

#include <fcntl.h>

#include "io/headroom.h"
#include "io/poll_safety.h"
#include "syscall/file/calls.h"

enum { ARG_0 = 1, ARG_1 = 2, ARG_2 = 4 };

/* Transfers, close, poll and the calls on paths look for themselves. */
const uint8_t descriptor_arguments[CALLS_WITH_DESCRIPTORS] = {
	[SYS_fstat] = ARG_0,
	[SYS_lseek] = ARG_0,
	[SYS_ioctl] = ARG_0,
	[SYS_pread64] = ARG_0,
	[SYS_pwrite64] = ARG_0,
	[SYS_preadv] = ARG_0,
	[SYS_pwritev] = ARG_0,
	[SYS_preadv2] = ARG_0,
	[SYS_pwritev2] = ARG_0,
	[SYS_dup] = ARG_0,
	[SYS_dup2] = ARG_0,
	[SYS_dup3] = ARG_0,
	[SYS_connect] = ARG_0,
	[SYS_accept] = ARG_0,
	[SYS_accept4] = ARG_0,
	[SYS_shutdown] = ARG_0,
	[SYS_bind] = ARG_0,
	[SYS_listen] = ARG_0,
	[SYS_getsockname] = ARG_0,
	[SYS_getpeername] = ARG_0,
	[SYS_setsockopt] = ARG_0,
	[SYS_getsockopt] = ARG_0,
	[SYS_fcntl] = ARG_0,
	[SYS_flock] = ARG_0,
	[SYS_fsync] = ARG_0,
	[SYS_fdatasync] = ARG_0,
	[SYS_ftruncate] = ARG_0,
	[SYS_getdents] = ARG_0,
	[SYS_getdents64] = ARG_0,
	[SYS_fchdir] = ARG_0,
	[SYS_fchmod] = ARG_0,
	[SYS_fchown] = ARG_0,
	[SYS_fstatfs] = ARG_0,
	[SYS_readahead] = ARG_0,
	[SYS_fsetxattr] = ARG_0,
	[SYS_fgetxattr] = ARG_0,
	[SYS_flistxattr] = ARG_0,
	[SYS_fremovexattr] = ARG_0,
	[SYS_fadvise64] = ARG_0,
	[SYS_fallocate] = ARG_0,
	[SYS_sync_file_range] = ARG_0,
	[SYS_syncfs] = ARG_0,
	[SYS_epoll_wait] = ARG_0,
	[SYS_epoll_pwait] = ARG_0,
	[SYS_epoll_pwait2] = ARG_0,
	[SYS_vmsplice] = ARG_0,
	[SYS_recvmmsg] = ARG_0,
	[SYS_sendmmsg] = ARG_0,
	[SYS_signalfd] = ARG_0,
	[SYS_signalfd4] = ARG_0,
	[SYS_timerfd_settime] = ARG_0,
	[SYS_timerfd_gettime] = ARG_0,
	[SYS_inotify_add_watch] = ARG_0,
	[SYS_inotify_rm_watch] = ARG_0,
	[SYS_fanotify_mark] = ARG_0,
	[SYS_mq_timedsend] = ARG_0,
	[SYS_mq_timedreceive] = ARG_0,
	[SYS_mq_notify] = ARG_0,
	[SYS_mq_getsetattr] = ARG_0,
	[SYS_setns] = ARG_0,
	[SYS_pidfd_send_signal] = ARG_0,
	[SYS_pidfd_getfd] = ARG_0,
	[SYS_io_uring_enter] = ARG_0,
	[SYS_io_uring_register] = ARG_0,
	[SYS_process_madvise] = ARG_0,
	[SYS_finit_module] = ARG_0,
	[SYS_fsconfig] = ARG_0,
	[SYS_fsmount] = ARG_0,
	[SYS_sendfile] = ARG_0 | ARG_1,
	[SYS_tee] = ARG_0 | ARG_1,
	[SYS_splice] = ARG_0 | ARG_2,
	[SYS_copy_file_range] = ARG_0 | ARG_2,
	[SYS_epoll_ctl] = ARG_0 | ARG_2,
};

static long call_with_headroom(struct thread *self, int first)
{
	unsigned misses = 0;
	long result;

	do
		result = call_directly(self);
	while (unlikely(result == -EMFILE) && headroom_reclaim(self, first, &misses));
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
	if (self->call == SYS_io_uring_setup)
		descriptors_distrust();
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
