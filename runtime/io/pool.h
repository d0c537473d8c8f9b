/* pool.h - kernel threads for the calls that can only block. Each call gets a worker of its own at
 * once, since a fixed pool deadlocks; idle workers leave. */
#pragma once

#include "sched/thread.h"

struct pool_call {
	long number;
	const long *args;
	bool once;     /* a signal that is not the thread's ends it too, with -EINTR */
	bool is_timed; /* -EINTR ends it, whatever the cause */
	bool stays;    /* for pool_attempt(): it is made on the caller's kernel thread */
	bool to_end;   /* the thread's signals wait for it */
	/* A signal would end it early or start its timeout anew, with no way to make up for that.
	 */
	bool is_fragile;
	/* If set, is asked at growing intervals once the call has begun. True interrupts it. */
	bool (*stalls)(struct pool_call *call);
	bool cut; /* afterwards: something other than the thread's signals may have cut it short */
};

/* No worker can be had, or the thread must use its own kernel thread. */
enum { POOL_DECLINED = -ENOSYS - 4096 };

/* Around a fragile call, on the kernel thread that makes it. See syscall/signal/signal_kick.c. */
extern void (*pool_shield)(struct thread *caller, bool is_up);

/* Has it a kernel thread to block? A wait that can be cancelled must park all the same. */
static inline bool thread_waits_unaided(struct thread *self)
{
	return thread_has_kthread(self) && !self->wait.has_context;
}

/* From a fiber. Returns the call's result, or POOL_DECLINED. */
long pool_make_call(struct thread *self, struct pool_call *call);
/* Makes the call, on the calling kernel thread if no worker will. Returns CALL_CUT if something
 * other than the thread's signals has ended it, and making it again might start a timeout anew. */
long pool_attempt(struct thread *self, struct pool_call *call);
/* From a fiber. The thread's signals interrupt the call as they would in the kernel. */
long pool_syscall(struct thread *self, long number, const long args[6]);
/* Likewise, for a fragile call. */
long pool_syscall_fragile(struct thread *self, long number, const long args[6]);
/* Likewise, for a call whose timeout would start anew: any signal ends it, with -EINTR. */
long pool_syscall_once(struct thread *self, long number, const long args[6]);
