/* socket_options.h - options that change how a socket's calls must be made. */
#pragma once

#include "syscall/file/io_call.h"

/* By direction. Set for good once the program sets such an option on any socket. */
extern _Atomic bool options_may_matter[2];

bool option_is_timeout(int level, int option);
bool options_ask_kernel(const struct io_call *call, struct descriptor *d, int fd);

/* True if attempts that do not wait would add up to something other than the blocking call. */
static inline bool options_need_one_call(const struct io_call *call, struct descriptor *d, int fd)
{
	return unlikely(LOAD(&options_may_matter[call->direction], relaxed)) &&
	       options_ask_kernel(call, d, fd);
}
