#include "sched/cancel.h"

#include <sys/stat.h>

#include "sched/kernel/promote.h"

static bool may_wait_for_ever(int fd)
{
	struct stat file = { 0 };

	return !sys(SYS_fstat, fd, &file) && !S_ISREG(file.st_mode) && !S_ISBLK(file.st_mode);
}

/* Futex waits are left alone: glibc aborts on an error that it does not know. So is file I/O, and
 * output to a terminal, so that a cancelled task can still clean up and log. */
bool cancel_applies(struct thread *self)
{
	switch (self->wait_reason) {
	case WAIT_SLEEP:
	case WAIT_READ:
	case WAIT_WRITE:
	case WAIT_POLL:
	case WAIT_SIGNAL:
		return true;
	case WAIT_POOL:
		break;
	default:
		return false;
	}
	switch (self->call) {
	case SYS_read:
	case SYS_readv:
		return may_wait_for_ever((int)self->context.args[0]);
	case SYS_accept:
	case SYS_accept4:
	case SYS_connect:
	case SYS_recvfrom:
	case SYS_recvmsg:
	case SYS_recvmmsg:
	case SYS_select:
	case SYS_pselect6:
	case SYS_clock_nanosleep:
	case SYS_flock:
	case SYS_fcntl:
	case SYS_wait4:
	case SYS_waitid:
	case SYS_msgrcv:
	case SYS_mq_timedreceive:
		return true;
	default:
		return false;
	}
}

bool cancel_needs_pool(struct thread *self)
{
	return self->has_context && !thread_has_heritage(self);
}
