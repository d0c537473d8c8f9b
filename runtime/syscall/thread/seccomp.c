/* seccomp.c - keeps the runtime's own calls clear of each kernel thread's filters. */
#include "syscall/thread/seccomp.h"

#include <sys/prctl.h>

#include "base/options.h"
#include "io/ring.h"
#include "sched/kernel/monitor.h"
#include "syscall/thread/rights.h"
#include "syscall/thread/sharer.h"

PER_ACTIVATION bool seccomp_inherited;
PER_ACTIVATION struct known_filters known_filters;

struct filter *seccomp_common_filter(void)
{
	return LOAD(&known_filters.common, acquire);
}

bool seccomp_any_is_known(void)
{
	return LOAD(&known_filters.any_known, acquire);
}

/* The kernel synchronises only if the shorter chain is a part of the longer. */
static struct filter *with_common(struct filter *own)
{
	struct filter *common = seccomp_common_filter();

	return filter_depth(own) > filter_depth(common) ? own : common;
}

struct filter *seccomp_first_class_filter(void)
{
	return with_common(LOAD(&known_filters.copied, acquire));
}

struct filter *seccomp_filter(void)
{
	/* Before activation ends, and in a child that shares memory, there may be no record. */
	struct kthread *k = LOAD(&known_filters.any_known, acquire) ? kthread_self() : NULL;

	if (!k)
		return NULL;
	return rights_of(k) ? with_common(rights_of(k)->filter) : seccomp_first_class_filter();
}

/* In this order, since a filter is common before it ceases to be coming. */
bool seccomp_passes(long number, const long args[6])
{
	return filter_passes(LOAD(&known_filters.coming, acquire), (int)number, args) &&
	       filter_passes(seccomp_filter(), (int)number, args);
}

/* Hardened services often kill for these, and the runtime can do without them. */
static bool is_beyond_base_set(long number)
{
	switch (number) {
	case SYS_io_uring_setup:
	case SYS_io_uring_enter:
	case SYS_io_uring_register:
	case SYS_membarrier:
	case SYS_mlock2:
	case SYS_munlock:
	case SYS_mbind:
	case SYS_move_pages:
	case SYS_get_mempolicy:
	case SYS_set_mempolicy:
	case SYS_kcmp:
	case SYS_process_vm_readv:
	case SYS_process_vm_writev:
	case SYS_pidfd_getfd:
	case SYS_ptrace:
	case SYS_userfaultfd:
		return true;
	case SYS_seccomp:
		return !LOAD(&known_filters.call_has_worked, relaxed);
	case SYS_rt_sigqueueinfo: /* unless it is the program's call */
		return !thread_self() || thread_self()->call != number;
	case SYS_sched_setaffinity: /* unless the user has asked for it */
		return options.pin != PIN_CPU;
	default:
		return false;
	}
}

/* Without these the runtime would spin or hang, which is worse than the filter's verdict. */
static bool is_vital(long number, const long args[6])
{
	if (number == SYS_futex)
		return args[1] == FUTEX_WAIT_BITSET_PRIVATE || args[1] == FUTEX_WAKE_PRIVATE;
	return number == SYS_exit || number == SYS_exit_group || number == SYS_epoll_wait ||
	       number == SYS_epoll_pwait;
}

static bool is_forbidden(long number, const long args[6])
{
	if (seccomp_inherited && is_beyond_base_set(number))
		return true;
	if (sharer_self())
		return !filter_passes(sharer_filter(sharer_self()), (int)number, args);
	return !is_vital(number, args) && !seccomp_passes(number, args);
}

void seccomp_guard_sharer(void)
{
	if (sharer_filter(sharer_self()) && !seccomp_in_use())
		STORE(&sys_is_forbidden, is_forbidden, relaxed);
}

void seccomp_begin_guarding(void)
{
	STORE(&known_filters.any_known, true, release);
	STORE(&sys_is_forbidden, is_forbidden, seq_cst);
}

void seccomp_import(void)
{
	if (sys(SYS_prctl, PR_GET_SECCOMP) <= 0)
		return;
	seccomp_inherited = true;
	STORE(&sys_is_forbidden, is_forbidden, release);
	killed_expect(seccomp_inherit_carrier);
	ring_forbid(NULL);
	STORE(&kicks_may_fail, sys(SYS_tgkill, process_id, process_id, 0) != 0, relaxed);
}
