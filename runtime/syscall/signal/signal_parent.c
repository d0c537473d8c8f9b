/* signal_parent.c - Linux offers SIGCHLD first to the thread that made the child. The signal stays
 * with the kernel until it is taken, so the child is the one that waitid shows. Any thread that
 * accepts the signal may take it, so a wrong guess loses nothing. */
#include <sys/wait.h>

#include "sched/kernel/ids.h"
#include "syscall/signal/signals.h"

enum { REMEMBERED_CHILDREN = 512 };

static PER_ACTIVATION struct {
	_Atomic pid_t latest;
	_Atomic bool several;
	_Atomic uint64_t by_child[REMEMBERED_CHILDREN]; /* the child's id above its parent's */
} parents;

void signal_note_parent(struct thread *self)
{
	pid_t id = LOAD(&self->id, relaxed), earlier = EXCHANGE(&parents.latest, id, relaxed);

	if (earlier && earlier != id)
		STORE(&parents.several, true, relaxed);
}

void signal_note_child(struct thread *self, pid_t child)
{
	STORE(&parents.by_child[child % REMEMBERED_CHILDREN],
	      (uint64_t)child << 32 | LOAD(&self->id, relaxed), relaxed);
}

struct thread *signal_find_parent(void)
{
	pid_t id = LOAD(&parents.latest, relaxed);
	siginfo_t change = { 0 };

	if (LOAD(&parents.several, relaxed))
		sys(SYS_waitid, P_ALL, 0, &change,
		    WEXITED | WSTOPPED | WCONTINUED | WNOHANG | WNOWAIT);
	uint64_t pair = LOAD(&parents.by_child[change.si_pid % REMEMBERED_CHILDREN], relaxed);

	if (change.si_pid && (pid_t)(pair >> 32) == change.si_pid)
		id = (pid_t)pair;
	return id ? thread_find(id) : NULL;
}
