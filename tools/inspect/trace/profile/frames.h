/* frames.h - the stacks of the traced processes, in a form that outlives them. A stack is a GArray
 * of struct traced_frame, innermost first. */
#pragma once

#include <trace.h>

#include "process/stack.h"

#define KERNEL_MODULE "[kernel]"
#define JIT_MODULE "[jit]"

/* The texts are interned and safe to print. Code that no file holds has no function until
 * frames_name_late(), since a JIT compiler may write its map only after the trace. */
struct traced_frame {
	const char *function, *module;
	uint64_t address;
	pid_t pid;
};

/* Takes a fork, an exec or an exit. */
void frames_take_news(const struct event *event);
/* Lists a process's libraries, which can be done only while it lives. */
void frames_prepare(pid_t pid);
GArray *frames_of_event(const struct stack_event *event);
/* For a thread that stands still. */
GArray *frames_in_memory(pid_t pid, const __u64 registers[TRACE_REGISTERS]);
struct traced_frame frame_at(pid_t pid, uint64_t address);
GArray *frames_none(void);
void frames_name_late(GArray *frames);
/* The global variable at an address, or NULL. The caller frees it. */
char *variable_at(pid_t pid, uint64_t address);

void traced_frames_print(const GArray *frames);
json_t *traced_frames_json(const GArray *frames);
/* These look at functions, and not at the places within them. */
guint traced_frames_hash(const GArray *frames);
bool traced_frames_equal(const GArray *one, const GArray *other);

static inline struct traced_frame *frame_in(const GArray *frames, unsigned index)
{
	return &g_array_index(frames, struct traced_frame, index);
}
