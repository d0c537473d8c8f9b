/* calls.h - the handlers for the listings of /proc. */
#pragma once

#include "syscall/call/call.h"

long call_getdents(struct thread *self);
