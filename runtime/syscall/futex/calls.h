/* calls.h - the handlers for futexes. */
#pragma once

#include "syscall/call/call.h"

long call_futex(struct thread *self);
long call_futex_waitv(struct thread *self);
long call_futex_wake(struct thread *self);
long call_futex_wait(struct thread *self);
long call_futex_requeue(struct thread *self);
long call_set_robust_list(struct thread *self);
long call_get_robust_list(struct thread *self);
