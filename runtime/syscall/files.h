/* files.h - calls on descriptors that readiness says nothing about. */
#pragma once

#include "io/descriptor.h"
#include "sched/thread.h"

/* Makes the thread's call on the carrier or on the pool, as the kind of file suggests. */
long file_read_write(struct thread *self, struct descriptor *d, enum file_kind kind);
