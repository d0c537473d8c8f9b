/* trace_gates.h - what turns a process's probes on. `weft trace` shares this layout.
 *
 * A probe of the provider `weft` has a plain semaphore, which the kernel counts for each process
 * that a tracer attaches to. That takes milliseconds a process, and far longer to undo. So each has
 * a twin of the provider `weft_marked`, to which `weft trace` attaches once for all processes. The
 * twin fires only where the tool has also set a mark, so other processes never trap. A forked child
 * inherits the marks, and a new program takes one from TRACE_MARK_VARIABLE. The runtime clears
 * marks that have outlived every tracer. */
#pragma once

#include <stdint.h>

#define TRACE_GATES_SECTION ".probes"
#define TRACE_GATES_MAGIC "weftgate"
/* Holds a gate's number times TRACE_MARKS, plus a mark's. */
#define TRACE_MARK_VARIABLE "WEFT_TRACE_MARK"

enum trace_gate {
	GATE_RUN,
	GATE_LEAVE,
	GATE_STALL,
	GATE_SAMPLE,
	GATE_CALL,
	GATE_FUTEX,
	GATE_COUNT
};
enum { TRACE_MARKS = 8 };

struct trace_gates {
	/* Grouped in words, so that a switch or a call tests all of its own at once. */
	union {
		uint16_t is_open[GATE_COUNT];
		struct {
			uint8_t semaphore; /* the low half of the kernel's count */
			uint8_t marks;	   /* a bit for each tracer */
		} of[GATE_COUNT];
		struct {
			uint64_t for_switches;
			uint32_t for_calls;
		};
	};
	uint16_t twin_semaphores[GATE_COUNT];
	const uint32_t *is_active;
	char magic[sizeof(TRACE_GATES_MAGIC)];
};
