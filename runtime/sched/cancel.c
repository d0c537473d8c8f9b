#include "sched/cancel.h"

#include <sys/stat.h>

bool (*cancel_spares_output)(struct thread *self);

static bool may_wait_for_ever(int fd)
{
	struct stat file = { 0 };

	return !sys(SYS_fstat, fd, &file) && !S_ISREG(file.st_mode) && !S_ISBLK(file.st_mode);
}

/* Futex waits are left alone: glibc aborts on an error that it does not know. So is file I/O, and
 * output to a terminal, so that a cancelled task can still clean up and log. */
OUT_OF_LINE bool cancel_applies(struct thread *self)
{
	if (self->row->kind == CALL_WRITES && cancel_spares_output(self))
		return false;
	switch (self->wait.reason) {
	case WAIT_SLEEP:
	case WAIT_READ:
	case WAIT_WRITE:
	case WAIT_POLL:
	case WAIT_SIGNAL:
		return true;
	case WAIT_POOL:
		return self->row->cancel == CANCEL_ALWAYS ||
		       (self->row->cancel == CANCEL_UNLESS_FILE &&
			may_wait_for_ever((int)self->context.args[0]));
	default:
		return false;
	}
}
