#include "preload/obstacle.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "arch/context.h"
#include "base/options.h"
#include "base/text.h"
#include "preload/early_filter.h"
#include "preload/unit_filter.h"
#include "sched/base/kthread.h"

enum { TASK_IS_IO_WORKER = 0x10, TASK_IS_USER_WORKER = 0x4000, FIELDS_BEFORE_FLAGS = 7 };

static const char *known_at_start;
static bool filter_at_start;

/* The name, in brackets, may hold blanks and brackets of its own. */
static void read_task_flags(const char *line, void *flags)
{
	const char *field = line + strlen(line);

	while (field > line && *field != ')')
		field--;
	for (int blanks = 0; *field && blanks < FIELDS_BEFORE_FLAGS; field++)
		blanks += *field == ' ';
	text_number(&field, 10, flags);
}

/* The kernel's workers, such as those of a ring of the program's, run none of its code. */
static bool runs_program(const char *task)
{
	char path[64];
	uint64_t flags = 0;

	text_format(path, sizeof(path), "/proc/self/task/%s/stat", task);
	return text_read_lines(path, read_task_flags, &flags) != -ENOENT &&
	       !(flags & (TASK_IS_IO_WORKER | TASK_IS_USER_WORKER));
}

static bool has_other_threads(void)
{
	enum { LINKS_WITH_ONE_THREAD = 3 };
	_Alignas(struct dirent64) char entries[512];
	struct stat tasks = { 0 };
	unsigned threads = 0;

	if (sys(SYS_gettid) != sys(SYS_getpid))
		return true;
	if (sys(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &tasks, 0) ||
	    tasks.st_nlink <= LINKS_WITH_ONE_THREAD)
		return false;
	long fd = sys(SYS_openat, AT_FDCWD, "/proc/self/task", O_RDONLY | O_CLOEXEC);

	for (long size; (size = sys(SYS_getdents64, fd, entries, sizeof(entries))) > 0;)
		for (struct dirent64 *entry = (void *)entries; (char *)entry < entries + size;
		     entry = (void *)((char *)entry + entry->d_reclen))
			threads += entry->d_name[0] != '.' && runs_program(entry->d_name);
	sys(SYS_close, fd);
	return threads != 1;
}

/* weft's own kernel threads would starve behind the program's, and it would ignore priorities. */
static const char *policy_obstacle(void)
{
	long policy = sys(SYS_sched_getscheduler, 0) & ~SCHED_RESET_ON_FORK;

	if (policy == SCHED_FIFO || policy == SCHED_RR || policy == SCHED_DEADLINE)
		return "the process has a real-time policy";
	return NULL;
}

const char *obstacle_at_start(void)
{
	if ((filter_at_start = unit_filter_is_present()))
		return NULL;
	filter_at_start = options.require && sys(SYS_prctl, PR_GET_SECCOMP) > 0;
	return known_at_start = policy_obstacle();
}

bool obstacle_filter_at_start(void)
{
	return filter_at_start;
}

/* The process whose children share its memory: 0 for none, -1 if not only one has such children. */
static _Atomic long sharing_parent;

void obstacle_note_sharing_child(uint64_t flags)
{
	long self = sys(SYS_getpid), known = 0;

	if (flags & CLONE_PARENT || (!CAS(&sharing_parent, &known, self) && known != self))
		STORE(&sharing_parent, -1, relaxed);
}

/* Such a child would enter the runtime at patched sites, with no GS base to go by. A seccomp filter
 * may refuse the exact question, or kill for it. Then any child counts. */
static const char *sharing_obstacle(void)
{
	long parent = LOAD(&sharing_parent, relaxed);
	bool shares = parent && (sys(SYS_prctl, PR_GET_SECCOMP) > 0 ?
					 parent != sys(SYS_getpid) || kthread_has_child() :
					 sys(SYS_unshare, CLONE_VM));

	return shares ? "a child from before the first thread shares the process's memory" : NULL;
}

const char *obstacle_now(void)
{
	const char *obstacle = known_at_start		  ?:
				       sharing_obstacle() ?:
				       policy_obstacle()  ?:
							    arch_obstacle();

	if (obstacle)
		return obstacle;
	if (has_other_threads())
		return "the process has other threads already";
	if (early_filter_dispatches())
		return "the program uses syscall dispatch";
	if (arch_dispatch_syscalls(true))
		return "syscall dispatch is refused";
	arch_dispatch_syscalls(false);
	return NULL;
}
