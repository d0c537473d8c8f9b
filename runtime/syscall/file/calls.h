/* calls.h - the handlers for descriptors, paths and files. */
#pragma once

#include "syscall/call/call.h"

long call_positioned(struct thread *self);
long call_close(struct thread *self);
long call_close_range(struct thread *self);
long call_dup(struct thread *self);
long call_dup2(struct thread *self);
long call_pipe(struct thread *self);
long call_fcntl(struct thread *self);
long call_flock(struct thread *self);
long call_ioctl(struct thread *self);
long call_poll(struct thread *self);
long call_select(struct thread *self);
long call_epoll_wait(struct thread *self);
long call_creating(struct thread *self);
long call_maybe_creating(struct thread *self);
long call_storing(struct thread *self);
long call_fanotify_init(struct thread *self);
long call_unshare(struct thread *self);
long call_epoll_ctl(struct thread *self);
long call_open(struct thread *self);
long call_stat(struct thread *self);
long call_fstat(struct thread *self);
long call_access(struct thread *self);
long call_readlink(struct thread *self);
long call_symlink(struct thread *self);
long call_chdir(struct thread *self);
long call_getcwd(struct thread *self);

long call_signalfd(struct thread *self);
/* Could a signalfd give the thread's call its answer? */
bool signalfd_may_answer(struct thread *self);
/* From a fiber: runs the handler of such a call. */
long call_watching_signals(struct thread *self, long (*handler)(struct thread *));
