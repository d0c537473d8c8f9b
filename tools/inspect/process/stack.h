/* stack.h - unwinds and names the stacks of a process, from its libraries' call frame information.
 */
#pragma once

#include "process/layout.h"

enum { MAX_FRAMES = 1024 };
#define UNKNOWN_MODULE "[unknown]"

struct stack {
	uint64_t registers[REGISTER_COUNT];
	/* A copy of the stack from `copy_start` up. Without one, the process's memory is read. */
	const void *copy;
	uint64_t copy_start, copy_size;
	bool reads_on; /* in the process's memory, where the copy ends */
};

/* Lives as long as its unwinder. The text is safe to print. */
struct frame {
	uint64_t address;
	char *function; /* or, if it has no symbol, "MODULE+0xOFFSET" */
	char *module;
	unsigned left_out; /* if it is the mark for so many frames */
};

struct unwinder;

struct unwinder *unwinder_new(pid_t pid);
void unwinder_free(struct unwinder *unwinder);
/* Returns the frames, innermost first. Beyond MAX_FRAMES, a mark replaces those in the middle. */
GPtrArray *unwind(struct unwinder *unwinder, const struct stack *stack);
/* The global variable at an address, or NULL. The caller frees it. */
char *unwinder_name_variable(struct unwinder *unwinder, uint64_t address);
/* Names the function at an address. */
const struct frame *unwinder_function(struct unwinder *unwinder, uint64_t address);

void frames_print(const GPtrArray *frames);
json_t *frames_json(const GPtrArray *frames);
/* For a GHashTable whose keys are arrays of frames. */
guint frames_hash(const void *frames);
gboolean frames_equal(const void *a, const void *b);
