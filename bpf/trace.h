/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* trace.h - what the eBPF programs and `weft trace` share. Ids are as the tool's namespace sees
 * them. */
#pragma once

#include <linux/types.h>

enum { TRACE_NAME_BYTES = 16, TRACE_REGISTERS = 17, TRACE_RSP = 7 };
enum { TRACE_PAGE_BYTES = 4096, TRACE_STACK_PAGES = 8 };

enum trace_grouping { GROUP_NONE, GROUP_THREAD, GROUP_CARRIER, GROUP_NODE };

/* Fixed before the programs are loaded. */
struct trace_settings {
	__u64 pid_namespace; /* its inode */
	__u64 threshold_ns;
	__u32 grouping;
	__u32 wants_latency; /* else switches are counted */
	/* From the runtime's description. */
	struct {
		__u32 id, name, call, entry, interrupted_entry, carrier, fs_base,
			registers[TRACE_REGISTERS];
	} thread;
	struct {
		__u32 tid, role, current, program, steals, node, switched_at, shared_role, held,
			leased_to, stack, stacks_below;
	} carrier;
};

enum tally_kind {
	TALLY_VIRTUAL, /* the slot is a histogram's bucket, or the reason for a switch */
	TALLY_KERNEL,  /* a bucket, or an enum kernel_switch */
	TALLY_MOVES,   /* an enum move */
};
enum kernel_switch { SWITCH_VOLUNTARY, SWITCH_INVOLUNTARY };
enum move { MOVE_STEAL, MOVE_CARRIER, MOVE_NODE, MOVE_KINDS };

struct tally_key {
	__u32 epoch; /* the tool moves to the next, and then empties the earlier ones at leisure */
	__u32 pid, id;
	__u16 kind, slot;
};

struct tally {
	__u64 count, total, most;
	char name[TRACE_NAME_BYTES];
};

enum event_kind {
	EVENT_FORK,
	/* A child has made its first thread, or an exec has replaced the thread that had the probe.
	 */
	EVENT_NEEDS_PROBE,
	EVENT_EXIT,
	EVENT_SLICE,	 /* a thread has left its carrier */
	EVENT_PREEMPTED, /* a carrier is back on a CPU, which `name` took from it */
	EVENT_STALL,
	/* These are a struct stack_event. */
	EVENT_WAIT,
	EVENT_BUSY,    /* a thread was found on its carrier a second time */
	EVENT_BLOCKED, /* a carrier is going to sleep under its thread */
};

enum { NOT_IN_CALL = -1 };

struct event {
	__u32 kind, pid, tid, id;
	__s32 call;
	__u32 reason;
	__u64 time_ns, span_ns;
	__u64 run; /* tells one stay on a carrier from the next */
	__u64 weight;
	__u64 blocked_ns, preempted_ns;
	char name[TRACE_NAME_BYTES], carrier_name[TRACE_NAME_BYTES];
};

struct stack_event {
	struct event event;
	__u64 registers[TRACE_REGISTERS];
	__u64 stack_start, stack_bytes;
	char stack[TRACE_STACK_PAGES][TRACE_PAGE_BYTES];
};

/* What is known of a thread's stay on a carrier, since it was first noticed. */
struct hold {
	struct event event; /* `time_ns` is when it was noticed; `span_ns`, how long it is known to
			       last */
	__u64 off_cpu_since, longest_block_ns, sampled_busy_ns;
	__u64 is_leased, is_blocked;
};
