/* files.h - calls on descriptors that readiness says nothing about. */
#pragma once

#include "io/fd/descriptor.h"
#include "sched/thread.h"

/* Makes the thread's call on the carrier or on the pool, as the kind of file suggests. */
long file_read_write(struct thread *self, struct descriptor *d, enum file_kind kind);

/* Job control. The kernel lets a background call through if its kernel thread blocks SIGTTIN or
 * SIGTTOU, as all of the runtime's do. The terminal is the call's first argument. */
bool terminal_is_behind(struct thread *self, int signal);
/* After a call that may have given the process a controlling terminal. Returns `result`. */
long terminal_may_be_acquired(long result);
long call_from_behind(struct thread *self, int signal);
