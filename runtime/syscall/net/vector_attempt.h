/* vector_attempt.h - a readv or writev that does not wait, on a file that can be polled. */
#pragma once

#include <sys/uio.h>

#include "syscall/file/io_call.h"

/* An attempt, as io_call_retry() wants. The vector may be the program's. */
long attempt_vector(struct io_call *call, const struct iovec *vector, size_t length);
