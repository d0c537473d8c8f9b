/* calls.h - the handlers for signals and timers. */
#pragma once

#include "syscall/call/call.h"

long call_rt_sigaction(struct thread *self);
long call_rt_sigprocmask(struct thread *self);
long call_rt_sigpending(struct thread *self);
long call_rt_sigsuspend(struct thread *self);
long call_rt_sigtimedwait(struct thread *self);
long call_rt_sigreturn(struct thread *self);
long call_sigaltstack(struct thread *self);
long call_pause(struct thread *self);
/* For a call on the pool that Linux does not restart after a stop. */
long call_until_stopped(struct thread *self);
long call_kill(struct thread *self);
long call_tkill(struct thread *self);
long call_tgkill(struct thread *self);
long call_rt_tgsigqueueinfo(struct thread *self);

long call_timer_create(struct thread *self);
long call_timer_settime(struct thread *self);
long call_timer_gettime(struct thread *self);
long call_timer_getoverrun(struct thread *self);
long call_timer_delete(struct thread *self);
long call_setitimer(struct thread *self);
