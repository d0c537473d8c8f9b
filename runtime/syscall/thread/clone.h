/* clone.h - the arguments of clone, clone3, fork and vfork, in one form. */
#pragma once

#include <linux/sched.h>

#include "arch/context.h"

struct clone_request {
	uint64_t flags;
	uintptr_t sp; /* the child's */
	uintptr_t tls;
	uint32_t *parent_id_at, *child_id_at, *pidfd_at;
	long refusal; /* the error, if it asks for a thread that cannot be made */
};

/* `read` copies from the program's memory. */
long clone_parse(const struct context *caller, long number, struct clone_request *request,
		 int (*read)(void *to, const void *from, size_t size));
