/* marks.h - sets this tracer's mark in the processes that it follows (base/trace_gates.h). */
#pragma once

#include <sys/types.h>

#include "base/trace_gates.h"

struct mark {
	uint64_t gates_offset; /* from the library's first mapping */
	enum trace_gate gate;
	unsigned number;
};

enum mark_outcome {
	MARKED_IN_TIME,
	MARKED_LATE, /* the process has run threads without it */
	MARK_NOT_NEEDED,
	MARK_PROCESS_GONE,
	MARK_REFUSED,
	MARK_OTHER_LIBRARY,
};

/* Takes a mark that no other tracer of this library has, for as long as the file is open. */
struct mark mark_claim(int library, enum trace_gate gate);
/* The probes must be attached. */
enum mark_outcome mark_set(const struct mark *mark, pid_t pid);
void mark_clear(const struct mark *mark, pid_t pid);
