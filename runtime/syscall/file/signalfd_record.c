/* signalfd_record.c - the records that a read of a signalfd stores in the program's buffers. */
#include <sys/uio.h>

#include "syscall/call/call.h"
#include "syscall/file/signalfd.h"

/* Copies to or from the bytes that the read has stored, from `offset` on. */
static bool copy_result(struct thread *self, size_t offset, char *bytes, size_t size, bool stores)
{
	const struct iovec *next = POINTER_ARG(self, 1);
	struct iovec part = { POINTER_ARG(self, 1), ARG(self, 2) };

	for (size_t some; size; offset -= MIN(offset, part.iov_len), bytes += some, size -= some) {
		if (self->call == SYS_readv && USER_READ(&part, next++))
			return false;
		char *there = (char *)part.iov_base + offset;

		some = MIN(size, part.iov_len - MIN(offset, part.iov_len));
		if (stores ? user_copy(there, bytes, some) : user_copy(bytes, there, some))
			return false;
	}
	return true;
}

/* The kernel's siginfo_layout() says which members mean something. */
static struct signalfd_siginfo record_of(const struct signal_info *info)
{
	struct signalfd_siginfo record = { .ssi_signo = info->signal,
					   .ssi_errno = info->error,
					   .ssi_code = info->code };
	const siginfo_t full = signal_info_expand(info);
	bool is_specific = info->code > 0 && info->code < SI_KERNEL;

	if (is_specific && SIGBIT(info->signal) & FAULT_SIGNALS) {
		record.ssi_addr = (uintptr_t)full.si_addr;
	} else if (info->code == SI_SIGIO ||
		   (is_specific && info->signal != SIGCHLD && info->code <= POLL_HUP)) {
		record.ssi_band = full.si_band;
		record.ssi_fd = full.si_fd;
	} else if (info->code == SI_TIMER) {
		record.ssi_tid = full.si_timerid;
		record.ssi_overrun = full.si_overrun;
	} else {
		record.ssi_pid = full.si_pid;
		record.ssi_uid = full.si_uid;
	}
	if (is_specific && info->signal == SIGCHLD) {
		record.ssi_status = full.si_status;
		record.ssi_utime = full.si_utime;
		record.ssi_stime = full.si_stime;
	} else if (info->code < 0 && info->code != SI_SIGIO) {
		record.ssi_ptr = (uintptr_t)full.si_ptr;
		record.ssi_int = full.si_int;
	}
	return record;
}

static struct signal_info info_of(const struct signalfd_siginfo *record)
{
	const int code = record->ssi_code;
	siginfo_t full = { .si_signo = (int)record->ssi_signo,
			   .si_errno = record->ssi_errno,
			   .si_code = code };

	if (code == SI_SIGIO || (code > 0 && code <= POLL_HUP)) {
		full.si_band = record->ssi_band;
		full.si_fd = record->ssi_fd;
		return signal_info_from(&full);
	}
	if (code == SI_TIMER) {
		full.si_timerid = (int)record->ssi_tid;
		full.si_overrun = (int)record->ssi_overrun;
	} else {
		full.si_pid = (pid_t)record->ssi_pid;
		full.si_uid = record->ssi_uid;
	}
	full.si_ptr = (void *)record->ssi_ptr;
	return signal_info_from(&full);
}

bool signalfd_store_record(struct thread *self, size_t index, const struct signal_info *info)
{
	struct signalfd_siginfo record = record_of(info);

	return copy_result(self, index * RECORD_BYTES, (char *)&record, RECORD_BYTES, true);
}

bool signalfd_load_record(struct thread *self, size_t index, struct signal_info *info)
{
	struct signalfd_siginfo record;

	if (!copy_result(self, index * RECORD_BYTES, (char *)&record, RECORD_BYTES, false))
		return false;
	*info = info_of(&record);
	return true;
}
