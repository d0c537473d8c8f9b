#include "base/cause.h"

#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/text.h"

/* Arrays, since pointers would each need a relocation in every process. */
struct name {
	uint16_t number;
	char text[30];
};

#define CALL(name)                \
	{                         \
		SYS_##name, #name \
	}
#define OPTION(name)        \
	{                   \
		name, #name \
	}

/* Those that can promote a thread. */
static const struct name calls[] = {
	CALL(add_key),
	CALL(arch_prctl),
	CALL(capset),
	CALL(chroot),
	CALL(clone),
	CALL(clone3),
	CALL(close_range),
	CALL(execve),
	CALL(execveat),
	CALL(fanotify_init),
	CALL(fcntl),
	CALL(fork),
	CALL(futex),
	CALL(io_uring_enter),
	CALL(io_uring_register),
	CALL(io_uring_setup),
	CALL(ioperm),
	CALL(iopl),
	CALL(ioprio_set),
	CALL(keyctl),
	CALL(landlock_restrict_self),
	CALL(open),
	CALL(openat),
	CALL(perf_event_open),
	CALL(personality),
	CALL(pidfd_open),
	CALL(ptrace),
	CALL(request_key),
	CALL(sched_setaffinity),
	CALL(sched_setattr),
	CALL(sched_setparam),
	CALL(sched_setscheduler),
	CALL(seccomp),
	CALL(set_mempolicy),
	CALL(setfsgid),
	CALL(setfsuid),
	CALL(setgid),
	CALL(setgroups),
	CALL(setns),
	CALL(setpriority),
	CALL(setregid),
	CALL(setresgid),
	CALL(setresuid),
	CALL(setreuid),
	CALL(setuid),
	CALL(timer_create),
	CALL(unshare),
	CALL(vfork),
};

static const struct name prctl_options[] = {
	OPTION(PR_CAPBSET_DROP),
	OPTION(PR_CAP_AMBIENT),
	OPTION(PR_MCE_KILL),
	OPTION(PR_SCHED_CORE),
	OPTION(PR_SET_IO_FLUSHER),
	OPTION(PR_SET_KEEPCAPS),
	OPTION(PR_SET_NO_NEW_PRIVS),
	OPTION(PR_SET_PDEATHSIG),
	OPTION(PR_SET_SECCOMP),
	OPTION(PR_SET_SECUREBITS),
	OPTION(PR_SET_SPECULATION_CTRL),
	OPTION(PR_SET_TIMERSLACK),
	OPTION(PR_SET_TSC),
	OPTION(PR_TASK_PERF_EVENTS_DISABLE),
	OPTION(PR_TASK_PERF_EVENTS_ENABLE),
};

static const char *find(const struct name *names, size_t count, unsigned number)
{
	for (size_t i = 0; i < count; i++)
		if (names[i].number == number)
			return names[i].text;
	return NULL;
}

const char *cause_call_name(struct cause cause, const char *reason, char buffer[CAUSE_CALL_BYTES])
{
	const char *call = find(calls, ARRAY_SIZE(calls), cause.call);
	const char *option = find(prctl_options, ARRAY_SIZE(prctl_options), cause.option);

	if (cause.call == CAUSE_NO_CALL)
		return NULL;
	if (cause.call == CAUSE_LIBRARY_CALL)
		return text_after(reason, "shared_lock") ? "pthread_mutex_*" :
		       text_after(reason, "blocking")	 ? "weft_spawn_blocking" :
							   NULL;
	if (cause.call != SYS_prctl)
		text_format(buffer, CAUSE_CALL_BYTES, "syscall_%u", cause.call);
	else if (option)
		text_format(buffer, CAUSE_CALL_BYTES, "prctl(%s)", option);
	else
		text_format(buffer, CAUSE_CALL_BYTES, "prctl(%u)", cause.option);
	return call ? call : buffer;
}
