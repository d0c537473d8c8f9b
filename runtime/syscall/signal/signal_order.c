/* signal_order.c - signals that Linux has raised by the time a call on a file returns. The keeper
 * would bring them too, but only after the program has seen the call's result. */
#include <dirent.h>
#include <fcntl.h>
#include <sys/socket.h>

#include "base/text.h"
#include "syscall/calls.h"
#include "syscall/signal/signals.h"

PER_ACTIVATION _Atomic bool files_may_signal;

static void import_file(const char *name)
{
	struct f_owner_ex owner = { 0 };
	uint64_t fd;

	if (!text_number(&name, 10, &fd))
		return;
	signalfd_import((int)fd);
	if (!sys(SYS_fcntl, fd, F_GETOWN_EX, &owner) && owner.pid)
		STORE(&files_may_signal, true, relaxed);
}

void signal_files_import(void)
{
	long directory = sys_open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	_Alignas(struct dirent64) char entries[512] = "";

	for (long size; (size = sys(SYS_getdents64, directory, entries, sizeof(entries))) > 0;) {
		for (long at = 0; at < size;) {
			const struct dirent64 *entry = (const struct dirent64 *)(entries + at);

			import_file(entry->d_name);
			at += entry->d_reclen;
		}
	}
	sys(SYS_close, directory);
}

/* The argument with the file that the call writes to, or -1 if it raises no SIGPIPE. */
static int piped_argument(const struct thread *self)
{
	switch (self->call) {
	case SYS_write:
	case SYS_writev:
	case SYS_pwritev2:
	case SYS_sendfile:
	case SYS_vmsplice:
		return 0;
	case SYS_tee:
		return 1;
	case SYS_splice:
		return 2;
	case SYS_sendmsg:
		return ARG(self, 2) & MSG_NOSIGNAL ? -1 : 0;
	case SYS_sendto:
	case SYS_sendmmsg:
		return ARG(self, 3) & MSG_NOSIGNAL ? -1 : 0;
	default:
		return -1;
	}
}

/* An ignored signal stays pending on a thread that blocks it. The kernel drops it, since the
 * carrier does not. */
void signal_note_broken_pipe(struct thread *self)
{
	int argument = piped_argument(self);

	if (argument < 0 || !(signal_mask(self) & SIGBIT(SIGPIPE)) ||
	    signal_disposition(SIGPIPE) != DISPOSITION_IGNORE)
		return;
	int fd = INT_ARG(self, argument);

	if (descriptor_kind(descriptor_at(fd), fd) == KIND_MESSAGE)
		return;
	FETCH(or, &self->signals.caught, SIGBIT(SIGPIPE), seq_cst);
	thread_flag(self, ATTENTION_SIGNAL);
}

void signals_precede_input(struct thread *self, const struct descriptor *d)
{
	if (signals_handled() & ~(signal_mask(self) | LIBC_SIGNALS) && !descriptor_is_private(d))
		signals_route();
}
