/* calls.h - the handlers for clocks and sleeps. */
#pragma once

#include "syscall/call/call.h"

/* A hook, for a sleep that has run out. Returns the call's result. */
extern long (*sleep_ends)(struct thread *self);

long call_nanosleep(struct thread *self);
long call_clock_nanosleep(struct thread *self);
long call_clock_gettime(struct thread *self);
long call_clock_getres(struct thread *self);
long call_getrusage(struct thread *self);
/* Is it one of those that tell the time, and on which the runtime can wait? */
bool is_sleep_clock(clockid_t clock);
/* The id of the thread that a clock measures, or 0 if it is some other clock. */
pid_t measured_thread(struct thread *self, clockid_t clock);
/* For a CPU clock: does it leave out the time in the kernel? */
bool counts_user_time(clockid_t clock);
clockid_t user_clock_of(pid_t kthread);
/* In nanoseconds, or -EINVAL if there is no such thread. */
int64_t cpu_time_of(pid_t id);
