/* keeper.h - the kernel thread with a descriptor table of its own, which the program cannot see,
 * close or pass to a child. It hears of signals and of changes to the wall clock. */
#pragma once

#include <sys/types.h>

#include "base/base.h"

/* Returns once the keeper is ready. */
long keeper_start(void);
void keeper_stop(void);
/* Makes it call the route_signals hook. Safe in a signal handler. */
void keeper_nudge(void);
/* Runs a function with the keeper's descriptors, in its signal handler. */
long keeper_run(long (*function)(void *data), void *data);
pid_t keeper_tid(void);
/* The keeper calls this soon after any signal is sent, but at most every few milliseconds. */
void keeper_set_audit(void (*audit)(void));
/* After a spell in which the kernel ignored the runtime's signals. */
void keeper_resume(void);
