/* lock_kind.h - tells what a futex wait is for, by the code that makes it. */
#pragma once

#include "trace/calls/pairing.h"

/* Those from KIND_CONDITION on are idle: nobody holds them. */
enum lock_kind {
	KIND_FUTEX,
	KIND_MUTEX,
	KIND_RWLOCK,
	KIND_MONITOR,
	KIND_CONDITION,
	KIND_EVENT,
	KINDS
};

extern const char *const lock_kind_names[KINDS];

bool wait_looks_like_mutex(const struct call *wait);
/* KIND_FUTEX if the stack does not tell. */
enum lock_kind lock_kind_of(const struct call *wait, const GArray *frames);
bool is_part_of_lock(const struct traced_frame *frame);
/* The id in a glibc mutex that is held, or 0. */
uint32_t mutex_holder(pid_t pid, uint64_t address);
