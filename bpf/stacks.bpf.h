/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* stacks.bpf.h - the `offcpu` and `stalls` views. */
#pragma once

#include "snapshot.bpf.h"

/* By the carrier's id. A hold that is listed is still going on, unless its carrier has exited. */
HASH_MAP(holds, __u32, struct hold, 1 << 13);

/* When a thread comes back, its stack is still as it left it. */
SEC("usdt")
int BPF_USDT(wait_ended, int id, const char *name, __u8 reason, __s64 latency_ns, __s64 away_ns,
	     __u64 thread)
{
	struct event event = {
		.id = id, .reason = reason, .span_ns = away_ns, .weight = run_weight(ctx)
	};
	__u32 pid = (__u64)away_ns < settings.threshold_ns ? 0 : followed_pid(current_task());

	if (!pid)
		return 0;
	describe_carrier(&event, EVENT_WAIT, pid, current_task());
	bpf_probe_read_user(event.name, sizeof(event.name), name);
	send_with_stack(&event, thread, false);
	return 0;
}

static inline __u64 current_carrier(void)
{
	__u64 record = current_kthread();

	return record && read_user(record + settings.carrier.role, 4) ==
				       settings.carrier.shared_role ?
		       record :
		       0;
}

/* Starts or continues the hold of the calling carrier. NULL if it runs no thread, or one on a
 * lease, which keeps nobody waiting. That is noted too: by the end of its run the lease may be
 * over. */
static inline struct hold *notice_hold(__u32 pid, __u64 carrier, __u64 thread)
{
	__u32 tid = thread_id(current_task());
	__u64 run = read_user(carrier + settings.carrier.switched_at, 8);
	struct hold *hold = bpf_map_lookup_elem(&holds, &tid);

	if (!thread) {
		bpf_map_delete_elem(&holds, &tid);
		return NULL;
	}
	if (hold && hold->event.run == run) {
		if (hold->is_leased)
			return NULL;
		hold->event.span_ns = bpf_ktime_get_ns() - hold->event.time_ns;
		return hold;
	}
	struct hold fresh = { .event.run = run,
			      .is_leased = !!read_user(carrier + settings.carrier.leased_to, 8) };

	describe_carrier(&fresh.event, EVENT_STALL, pid, current_task());
	describe_thread(&fresh.event, thread);
	if (bpf_map_update_elem(&holds, &tid, &fresh, BPF_ANY))
		count_lost();
	return fresh.is_leased ? NULL : bpf_map_lookup_elem(&holds, &tid);
}

/* False while the thread is in one of the runtime's signal handlers, away from its own stack. */
static inline bool sample_hold(struct hold *hold, enum event_kind kind, __u64 carrier, __u64 thread)
{
	bool runs_program = read_user(carrier + settings.carrier.program, 8);

	if (runs_program && is_on_runtime_stack(carrier))
		return false;
	bool in_call = !runs_program && read_user(thread + settings.thread.entry, 1) !=
						settings.thread.interrupted_entry;

	hold->event.kind = kind;
	hold->event.call =
		in_call ? (__s32)read_user(thread + settings.thread.call, 2) : NOT_IN_CALL;
	send_with_stack(&hold->event, thread, runs_program);
	return true;
}

/* Runs on every CPU, a few times within the threshold. */
SEC("perf_event")
int hold_tick(void *context)
{
	__u32 pid = followed_pid(current_task());
	__u64 carrier = pid ? current_carrier() : 0;

	if (!carrier)
		return 0;
	__u64 thread = read_user(carrier + settings.carrier.current, 8);
	struct hold *hold = notice_hold(pid, carrier, thread);

	if (!hold || !hold->event.span_ns)
		return 0;
	/* Sampling again at each doubling leaves a stack from the middle of the hold. */
	__u64 busy_ns = hold->event.span_ns - hold->event.blocked_ns - hold->event.preempted_ns;

	if (busy_ns >= 2 * hold->sampled_busy_ns && sample_hold(hold, EVENT_BUSY, carrier, thread))
		hold->sampled_busy_ns = busy_ns;
	return 0;
}

static inline void hold_resumes(struct hold *hold)
{
	__u64 now = bpf_ktime_get_ns(), away = now - hold->off_cpu_since;

	hold->event.span_ns = now - hold->event.time_ns;
	hold->off_cpu_since = 0;
	if (!hold->is_blocked) {
		hold->event.preempted_ns += away;
		return;
	}
	hold->event.blocked_ns += away;
	if (away > hold->longest_block_ns)
		hold->longest_block_ns = away;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(hold_switch, bool preempt, struct task_struct *prev, struct task_struct *next,
	     unsigned prev_state)
{
	__u32 coming = followed_pid(next) ? thread_id(next) : 0, pid = followed_pid(prev);
	struct hold *hold = bpf_map_lookup_elem(&holds, &coming);
	__u64 carrier = pid && !(prev->flags & TASK_IS_EXITING) ? current_carrier() : 0;

	if (hold && hold->off_cpu_since)
		hold_resumes(hold);
	if (!carrier)
		return 0;
	__u64 thread = read_user(carrier + settings.carrier.current, 8);

	hold = notice_hold(pid, carrier, thread);
	if (!hold)
		return 0;
	hold->off_cpu_since = bpf_ktime_get_ns();
	hold->is_blocked = !preempt && prev_state;
	/* The stack of a long sleep is the one to keep. */
	if (hold->is_blocked && hold->longest_block_ns < settings.threshold_ns / 2)
		sample_hold(hold, EVENT_BLOCKED, carrier, thread);
	if (!hold->is_blocked && !hold->sampled_busy_ns)
		sample_hold(hold, EVENT_BUSY, carrier, thread);
	return 0;
}

SEC("usdt")
int BPF_USDT(hold_ended, int id, const char *name, __u8 reason, __u64 ran_ns, __u64 thread,
	     __u64 carrier)
{
	struct event event = { .id = id, .reason = reason, .span_ns = ran_ns };
	__u32 pid = followed_pid(current_task());

	if (!pid)
		return 0;
	describe_carrier(&event, EVENT_STALL, pid, current_task());
	event.run = read_user(carrier + settings.carrier.switched_at, 8);
	struct hold *hold = bpf_map_lookup_elem(&holds, &event.tid);
	/* A leased thread may have slept since before the trace, unnoticed. */
	bool leased = !read_user(carrier + settings.carrier.held, 8);

	if (hold && hold->event.run == event.run) {
		leased = hold->is_leased;
		event.blocked_ns = hold->event.blocked_ns;
		event.preempted_ns = hold->event.preempted_ns;
	}
	bpf_map_delete_elem(&holds, &event.tid);
	if (leased || ran_ns < settings.threshold_ns)
		return 0;
	bpf_probe_read_user(event.name, sizeof(event.name), name);
	send(&event);
	return 0;
}
