/* streams.h - tells which output may be that of a stdio stream.
 * When a write fails, glibc drops the stream's whole buffer, with whatever other threads have put
 * there. C++'s streams and other languages' standard output stand on the same descriptors. */
#pragma once

#include "sched/thread.h"

/* For a thread in a call that writes to its first argument. */
bool streams_may_own_output(struct thread *self);
