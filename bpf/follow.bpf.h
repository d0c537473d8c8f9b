/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* follow.bpf.h - which processes are traced, and how events leave the kernel. */
#pragma once

#include "kernel.h"
#include "trace.h"

#include <bpf/usdt.bpf.h>

const volatile struct trace_settings settings = { 0 };
__u64 lost;
bool stopped; /* takes effect at once, where detaching is slow */

#define MAP(kind, name, key_type, value_type, entries) \
	struct {                                       \
		__uint(type, kind);                    \
		__uint(max_entries, entries);          \
		__type(key, key_type);                 \
		__type(value, value_type);             \
	} name SEC(".maps")
#define HASH_MAP(...) MAP(BPF_MAP_TYPE_HASH, __VA_ARGS__)
/* For entries that nobody is sure to remove. */
#define RECENT_MAP(...) MAP(BPF_MAP_TYPE_LRU_HASH, __VA_ARGS__)

/* From a pid to an enum mark_state. */
HASH_MAP(followed, __u32, __u8, 1 << 15);

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 20);
} events SEC(".maps");

static inline void count_lost(void)
{
	__sync_fetch_and_add(&lost, 1);
}

static inline __u32 thread_id(struct task_struct *task)
{
	return id_in_namespace(task, settings.pid_namespace);
}

static inline __u32 process_id(struct task_struct *task)
{
	if (settings.pid_namespace == FIRST_PID_NAMESPACE)
		return BPF_CORE_READ(task, tgid);
	return thread_id(BPF_CORE_READ(task, group_leader));
}

/* 0 unless the task's process is traced. */
static inline __u32 followed_pid(struct task_struct *task)
{
	__u32 pid = process_id(task);

	return !stopped && bpf_map_lookup_elem(&followed, &pid) ? pid : 0;
}

/* Unreadable memory reads as zero. */
static inline __u64 read_user(__u64 address, __u32 size)
{
	__u64 value = 0;

	bpf_probe_read_user(&value, size, (void *)address);
	return value;
}

static inline void describe_carrier(struct event *event, enum event_kind kind, __u32 pid,
				    struct task_struct *task)
{
	event->kind = kind;
	event->pid = pid;
	event->tid = thread_id(task);
	event->time_ns = bpf_ktime_get_ns();
	BPF_CORE_READ_INTO(&event->carrier_name, task, comm);
}

/* The tool looks often enough by itself; waking it would only disturb what is being traced. */
static inline void send(struct event *event)
{
	__u64 flags = event->kind <= EVENT_EXIT ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;

	if (bpf_ringbuf_output(&events, event, sizeof(*event), flags))
		count_lost();
}

static inline void announce(enum event_kind kind, __u32 pid, __u32 id)
{
	struct event event = { .kind = kind, .pid = pid, .id = id, .time_ns = bpf_ktime_get_ns() };

	send(&event);
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(follow_fork, struct task_struct *parent, struct task_struct *child)
{
	__u32 parent_pid = followed_pid(parent), pid = process_id(child);
	__u8 *state = bpf_map_lookup_elem(&followed, &parent_pid);

	if (!state)
		return 0;
	if (pid != parent_pid) {
		__u8 inherited = *state == MARK_DROPPED ? MARK_DROPPED : MARK_INHERITED;

		if (bpf_map_update_elem(&followed, &pid, &inherited, BPF_ANY))
			count_lost();
		else
			announce(EVENT_FORK, pid, parent_pid);
	} else if (*state != MARK_REQUESTED) {
		announce(EVENT_FIRST_THREAD, pid, *state);
		*state = MARK_REQUESTED;
	}
	return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(follow_exec, struct task_struct *task)
{
	__u32 pid = followed_pid(task);
	__u8 *state = bpf_map_lookup_elem(&followed, &pid);

	if (state) {
		*state = MARK_DROPPED;
		announce(EVENT_EXEC, pid, 0);
	}
	return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(follow_exit, struct task_struct *task)
{
	__u32 pid = process_id(task);

	if (!BPF_CORE_READ(task, signal, live.counter) && !bpf_map_delete_elem(&followed, &pid))
		announce(EVENT_EXIT, pid, 0);
	return 0;
}

/* How many switches this hit of weft:run or weft:sample stands for. */
static __always_inline __u64 run_weight(struct pt_regs *probe)
{
	enum { WEIGHT_ARGUMENT = 7 };
	long weight = 1;

	return bpf_usdt_arg(probe, WEIGHT_ARGUMENT, &weight) ? 1 : weight;
}
