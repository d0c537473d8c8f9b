/* batch.h - the replies that a busy carrier sends in a row.
 * A program's code and the kernel's network code evict each other from the caches, and a reply
 * wakes a client that may take the CPU. So while others wait for the carrier, a thread leaves its
 * reply with that and parks. Each kind of work then runs several times over, warm. */
#pragma once

#include "io/ring.h"
#include "sched/carrier.h"

/* The reply has not been sent: the thread is to do that itself. */
enum { BATCH_DECLINED = -ENOSYS };

/* Should the calling thread's reply join one? */
bool batch_is_worthwhile(void);
/* From a fiber. Returns the result of a send that neither waits nor raises SIGPIPE. Its pages must
 * be present: one that is slow to come would hold up the other replies. */
long batch_send(struct thread *self, struct reply *reply);

/* The scheduler's hook. Does not return if the monitor has taken the caller's carrier meanwhile. */
void batch_flush(struct carrier *c);
