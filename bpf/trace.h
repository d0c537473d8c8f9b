/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* trace.h - what the eBPF programs and `weft trace` share. Ids are as the tool's namespace sees
 * them. */
#pragma once

#include <linux/futex.h>
#include <linux/types.h>
#include <stdbool.h>

enum { TRACE_NAME_BYTES = 16, TRACE_REGISTERS = 17, TRACE_RSP = 7 };
enum { TRACE_PAGE_BYTES = 4096, TRACE_STACK_PAGES = 8, TRACE_KERNEL_FRAMES = 64 };
enum { TRACE_CALLS = 512, TRACE_ARGUMENTS = 6, TRACE_PATH_BYTES = 256 };
/* The `weight` of a call's stack that stands for that call alone. */
enum { TRACE_UNIT_WEIGHT = 1024 };

/* Which of a call's arguments name a file, counted from 1. */
struct file_operands {
	__u8 descriptor, path;
};

enum trace_grouping { GROUP_NONE, GROUP_THREAD, GROUP_CARRIER, GROUP_NODE };

/* Fixed before the programs are loaded. */
struct trace_settings {
	__u64 pid_namespace; /* its inode */
	__u64 threshold_ns;
	__u32 grouping;
	__u32 wants_latency;		   /* else switches are counted */
	__u32 wants_stacks, wants_futexes; /* of calls; and no other calls */
	struct file_operands operands[TRACE_CALLS];
	/* From the runtime's description. */
	struct {
		__u32 id, name, call, entry, interrupted_entry, carrier, fs_base, left_at, reason,
			leased, own_kthread, registers[TRACE_REGISTERS];
	} thread;
	struct {
		__u32 tid, role, current, program, steals, node, node_index, switched_at,
			shared_role, held, leased_to, stack, stacks_below, pool_role, pool_jobs;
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

/* What the kernel knows of a process's mark (base/trace_gates.h). */
enum mark_state { MARK_INHERITED, MARK_DROPPED, MARK_REQUESTED };

enum event_kind {
	EVENT_FORK,	    /* `id` is the parent */
	EVENT_FIRST_THREAD, /* `id` is an enum mark_state */
	EVENT_EXEC,
	EVENT_EXIT,
	EVENT_SLICE,	 /* a thread has left its carrier */
	EVENT_CUT_SLICE, /* the trace or the process has ended before it did */
	EVENT_PREEMPTED, /* a carrier is back on a CPU, which `name` took from it */
	EVENT_STALL,
	EVENT_CALL, /* a struct call_event */
	/* These are a struct stack_event if they have a weight. */
	EVENT_RESULT,
	EVENT_WAKE, /* of at most `result` waiters, on the word at `run` */
	/* These always are. */
	EVENT_WAIT,
	EVENT_BUSY,    /* a thread was found on its carrier a second time */
	EVENT_BLOCKED, /* a carrier is going to sleep under its thread */
	EVENT_SAMPLE,
};

enum event_flags {
	IS_KERNEL_THREAD = 1, /* of the program's, where the runtime is dormant or absent */
	IS_LEASED = 2,
	IS_PROMOTED = 4,
	IS_EMULATED = 8,
	IN_RUNTIME = 16,
	HAS_NO_THREAD = 32,
	HAS_SAVED_REGISTERS = 64,
};

enum { NOT_IN_CALL = -1 };

struct event {
	__u32 kind, pid, tid, id;
	__s32 call;
	__u16 reason, flags;
	__u64 time_ns, span_ns;
	__u64 run; /* in CPU ticks; tells one stay on a carrier from the next */
	__u64 weight;
	union {
		struct {
			__u64 blocked_ns, preempted_ns;
		};
		struct {
			__s64 result;
			__u64 pool_jobs; /* that the kernel thread has handed out */
		};
		struct {
			__u64 live_ip;
			__s64 live_call; /* negative unless the kernel was entered by one */
		};
	};
	char name[TRACE_NAME_BYTES], carrier_name[TRACE_NAME_BYTES];
};

struct stack_event {
	struct event event;
	__u64 registers[TRACE_REGISTERS];
	__u64 kernel_frames, kernel[TRACE_KERNEL_FRAMES];
	__u64 stack_start, stack_bytes;
	char stack[TRACE_STACK_PAGES][TRACE_PAGE_BYTES];
};

enum file_kind {
	FILE_NONE,
	FILE_AS_GIVEN,
	FILE_NOT_IN_MEMORY, /* its path is on a page that has yet to be read in */
	FILE_SOCKET,
	FILE_PIPE,
	/* These have `length` bytes of components, the last first, each with its NUL. */
	FILE_PATH,
	FILE_PATH_END, /* of one that is too long */
	FILE_PATHLESS,
};

struct file_name {
	__u32 kind, length;
	__u64 inode;
	union {
		char text[2 * TRACE_PATH_BYTES];
		struct { /* its own end first */
			__u16 family, type, ports[2];
			__u32 ipv4[2], ipv6[2][4];
		} socket;
	};
};

struct call_event {
	struct event event;
	__u64 arguments[TRACE_ARGUMENTS];
	__u64 registers[TRACE_REGISTERS]; /* if stacks are wanted */
	struct file_name file;		  /* ends before `text` if the call takes none */
};

static inline bool futex_command_locks(unsigned command)
{
	return command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2;
}

static inline bool futex_command_waits(unsigned command)
{
	return command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET ||
	       command == FUTEX_WAIT_REQUEUE_PI || futex_command_locks(command);
}

/* Most mutexes hold 2 while they are contended. A robust one holds its owner, and a flag. */
static inline bool futex_looks_like_mutex(unsigned command, __u32 expected)
{
	return futex_command_locks(command) || expected == 2 ||
	       (expected & ~FUTEX_TID_MASK) == FUTEX_WAITERS;
}

/* What is known of a thread's stay on a carrier, since it was first noticed. */
struct hold {
	struct event event; /* `time_ns` is when it was noticed; `span_ns`, how long it is known to
			       last */
	__u64 off_cpu_since, longest_block_ns, sampled_busy_ns;
	__u64 is_leased, is_blocked;
};
