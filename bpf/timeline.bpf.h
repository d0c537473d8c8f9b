/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* timeline.bpf.h - the `timeline` view: each stay on a carrier, and each time a carrier lost its
 * CPU. */
#pragma once

#include "follow.bpf.h"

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
