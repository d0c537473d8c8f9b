/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* timeline.bpf.h - the `timeline` view: each stay on a carrier, and each time a carrier lost its
 * CPU. */
#pragma once

#include "snapshot.bpf.h"

/* By the kernel's own thread id. */
HASH_MAP(preemptions, __u32, struct event, 1 << 13);

SEC("usdt")
int BPF_USDT(slice_ended, int id, const char *name, __u8 reason, __u64 ran_ns)
{
	struct event event = { .id = id, .reason = reason, .span_ns = ran_ns };
	__u32 pid = followed_pid(current_task());

	if (!pid)
		return 0;
	describe_carrier(&event, EVENT_SLICE, pid, current_task());
	bpf_probe_read_user(event.name, sizeof(event.name), name);
	send(&event);
	return 0;
}

/* Another task's memory can be read only by a program that may sleep. */
static __always_inline void read_from(struct task_struct *other, void *to, __u32 size,
				      __u64 address)
{
	if (other)
		bpf_copy_from_user_task(to, size, (void *)address, other, 0);
	else
		bpf_probe_read_user(to, size, (void *)address);
}

/* Reports the stay that is going on in `other`, or else in the caller, and whose end will not be
 * seen. */
static __always_inline void cut_slice(struct task_struct *other, __u32 pid)
{
	struct task_struct *task = other ?: current_task();
	__u64 kthread = BPF_CORE_READ(task, thread.gsbase), thread = 0;
	struct event event = { 0 };
	__u32 tid = 0, role = 0;

	if (!kthread)
		return;
	read_from(other, &tid, sizeof(tid), kthread + settings.carrier.tid);
	read_from(other, &role, sizeof(role), kthread + settings.carrier.role);
	read_from(other, &thread, sizeof(thread), kthread + settings.carrier.current);
	if (tid != own_id(task) || role == settings.carrier.pool_role || !thread)
		return;
	describe_carrier(&event, EVENT_CUT_SLICE, pid, task);
	read_from(other, &event.run, sizeof(event.run), kthread + settings.carrier.switched_at);
	read_from(other, &event.id, sizeof(event.id), thread + settings.thread.id);
	read_from(other, event.name, sizeof(event.name), thread + settings.thread.name);
	send(&event);
}

SEC("iter.s/task")
int slice_outlasts_trace(struct bpf_iter__task *each)
{
	struct task_struct *task = each->task;
	__u32 pid = task ? process_id(task) : 0;

	if (task && bpf_map_lookup_elem(&followed, &pid))
		cut_slice(task, pid);
	return 0;
}

/* However a process ends, its other kernel threads get this signal. */
SEC("tp_btf/signal_deliver")
int BPF_PROG(slice_killed, int signal)
{
	enum { KILL_SIGNAL = 9 };
	__u32 pid = signal == KILL_SIGNAL ? followed_pid(current_task()) : 0;

	if (pid)
		cut_slice(NULL, pid);
	return 0;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(slice_switch, bool preempt, struct task_struct *prev, struct task_struct *next,
	     unsigned prev_state)
{
	__u32 leaving = prev->pid, coming = next->pid;
	struct event *ended = bpf_map_lookup_elem(&preemptions, &coming);

	if (ended) {
		ended->span_ns = bpf_ktime_get_ns() - ended->time_ns;
		ended->time_ns += ended->span_ns;
		send(ended);
		bpf_map_delete_elem(&preemptions, &coming);
	}
	__u32 pid = (preempt || !prev_state) && prev->thread.gsbase ? followed_pid(prev) : 0;

	if (!pid)
		return 0;
	struct event begun = { .id = thread_id(next) };

	describe_carrier(&begun, EVENT_PREEMPTED, pid, prev);
	BPF_CORE_READ_INTO(&begun.name, next, comm);
	if (bpf_map_update_elem(&preemptions, &leaving, &begun, BPF_ANY))
		count_lost();
	return 0;
}
