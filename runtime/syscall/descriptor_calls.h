/* descriptor_calls.h - more handlers for the syscall table. */
#pragma once

#include "sched/thread.h"

/* numbers.c: a call that returns a new descriptor. */
long call_creating(struct thread *self);

/* descriptors.c */
long call_unshare(struct thread *self);

/* poll.c */
long call_epoll_ctl(struct thread *self);

/* sockets.c, messages.c, splice.c */
long call_connect(struct thread *self);
long call_mmsg(struct thread *self);
long call_sendfile(struct thread *self);
long call_splice(struct thread *self);
long call_vmsplice(struct thread *self);

/* paths.c, proc_list.c */
long call_open(struct thread *self);
long call_stat(struct thread *self);
long call_access(struct thread *self);
long call_readlink(struct thread *self);
long call_chdir(struct thread *self);
long call_getdents(struct thread *self);
