/* calls.h - the handlers for sockets and pipes. */
#pragma once

#include "syscall/call/call.h"
#include "syscall/file/remainder.h"

long transfer_at_once(struct thread *self);
long call_read_write(struct thread *self);
long call_send_receive(struct thread *self);
long call_socket(struct thread *self);
long call_socketpair(struct thread *self);
long call_accept(struct thread *self);
long call_setsockopt(struct thread *self);
long call_getsockopt(struct thread *self);
long call_connect(struct thread *self);
long call_shutdown(struct thread *self);
long call_mmsg(struct thread *self);
long call_sendfile(struct thread *self);
long call_splice(struct thread *self);
long call_vmsplice(struct thread *self);
