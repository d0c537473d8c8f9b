/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* tally.bpf.h - the `latency` and `switches` views, added up in the kernel. */
#pragma once

#include "base/histogram.h"
#include "follow.bpf.h"

__u32 epoch;

/* Two maps, so that the totals stay right when there are too many threads to tell apart. */
HASH_MAP(totals, struct tally_key, struct tally, 1 << 16);
HASH_MAP(details, struct tally_key, struct tally, 1 << 18);
/* By the kernel's own thread id. */
HASH_MAP(queued_since, __u32, __u64, 1 << 16);
RECENT_MAP(steals_seen, __u32, __u64, 1 << 13);

struct observation {
	struct tally_key key;
	__u64 weight, value;
	char name[TRACE_NAME_BYTES];
};

static inline void add_to(void *map, struct observation *seen)
{
	struct tally *tally = bpf_map_lookup_elem(map, &seen->key);

	if (!tally) {
		struct tally empty = { 0 };

		bpf_map_update_elem(map, &seen->key, &empty, BPF_NOEXIST);
		tally = bpf_map_lookup_elem(map, &seen->key);
	}
	if (!tally) {
		count_lost();
		return;
	}
	__builtin_memcpy(tally->name, seen->name, sizeof(tally->name));
	__sync_fetch_and_add(&tally->count, seen->weight);
	__sync_fetch_and_add(&tally->total, seen->weight * seen->value);
	if (seen->value > tally->most)
		tally->most = seen->value;
}

/* Totals are kept for each CPU, so that no cache line is shared. */
static inline void add_to_totals(struct observation *seen)
{
	seen->key.epoch = epoch;
	seen->key.pid = 0;
	seen->key.id = bpf_get_smp_processor_id();
	add_to(&totals, seen);
}

/* `id` and the observation's name are the thread's; `task` is the kernel thread under it. */
static inline void record(struct observation *seen, __u32 pid, __u32 id, struct task_struct *task)
{
	add_to_totals(seen);
	if (settings.grouping == GROUP_NONE)
		return;
	seen->key.pid = settings.grouping == GROUP_NODE ? 0 : pid;
	seen->key.id = settings.grouping == GROUP_NODE ? bpf_get_numa_node_id() : id;
	if (settings.grouping == GROUP_CARRIER) {
		seen->key.id = thread_id(task);
		BPF_CORE_READ_INTO(&seen->name, task, comm);
	}
	add_to(&details, seen);
}

static inline void add_move(struct observation *seen, enum move move, __u64 weight)
{
	seen->key.kind = TALLY_MOVES;
	seen->key.slot = move;
	seen->weight = weight;
	add_to_totals(seen);
}

static inline __u32 numa_node_of(__u64 carrier)
{
	return read_user(
		read_user(carrier + settings.carrier.node, 8) + settings.carrier.node_index, 4);
}

static inline void count_moves(struct observation *seen, __u64 thread, __u64 carrier, __u64 weight)
{
	__u64 last_carrier = read_user(thread + settings.thread.carrier, 8);
	__u64 steals = read_user(carrier + settings.carrier.steals, 8);
	__u32 tid = bpf_get_current_pid_tgid();
	__u64 *before = bpf_map_lookup_elem(&steals_seen, &tid);

	if (before && steals > *before)
		add_move(seen, MOVE_STEAL, steals - *before);
	if (before)
		*before = steals;
	else if (bpf_map_update_elem(&steals_seen, &tid, &steals, BPF_ANY))
		count_lost();
	if (!last_carrier || last_carrier == carrier)
		return;
	add_move(seen, MOVE_CARRIER, weight);
	if (numa_node_of(last_carrier) != numa_node_of(carrier))
		add_move(seen, MOVE_NODE, weight);
}

/* On weft:run, or on weft:sample, which has one more argument. */
SEC("usdt")
int BPF_USDT(tally_run, int id, const char *name, __u8 reason, __s64 latency_ns, __s64 away_ns,
	     __u64 thread, __u64 carrier)
{
	struct observation seen = { .key.kind = TALLY_VIRTUAL, .weight = run_weight(ctx) };
	__u32 pid = followed_pid(current_task());
	__u64 weight = seen.weight;

	if (!pid || (settings.wants_latency && latency_ns < 0))
		return 0;
	seen.value = settings.wants_latency ? latency_ns : 0;
	seen.key.slot = settings.wants_latency ? histogram_bucket(latency_ns) : reason;
	if (settings.grouping == GROUP_THREAD)
		bpf_probe_read_user(seen.name, sizeof(seen.name), name);
	record(&seen, pid, id, current_task());
	if (!settings.wants_latency)
		count_moves(&seen, thread, carrier, weight);
	return 0;
}

static inline void record_kernel(struct task_struct *task, __u32 pid, __u16 slot, __u64 value)
{
	struct observation seen = { .key = { .kind = TALLY_KERNEL, .slot = slot },
				    .weight = 1,
				    .value = value };

	BPF_CORE_READ_INTO(&seen.name, task, comm);
	/* A carrier is no thread of the program's, though the first has the main thread's id. */
	if (settings.grouping == GROUP_THREAD && task->thread.gsbase)
		add_to_totals(&seen);
	else
		record(&seen, pid, thread_id(task), task);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(tally_switch, bool preempt, struct task_struct *prev, struct task_struct *next,
	     unsigned prev_state)
{
	__u32 pid = followed_pid(prev);

	if (pid)
		record_kernel(prev, pid,
			      preempt || !prev_state ? SWITCH_INVOLUNTARY : SWITCH_VOLUNTARY, 0);
	return 0;
}

/* The monitor, the keeper and the pool run no threads. Another task's memory is out of reach here,
 * so they are known by name: weft-m..., weft-k... and weft-p... */
static inline bool is_runtime_helper(struct task_struct *task)
{
	char name[TRACE_NAME_BYTES];

	BPF_CORE_READ_INTO(&name, task, comm);
	return task->thread.gsbase && !bpf_strncmp(name, 5, "weft-") &&
	       (name[5] == 'm' || name[5] == 'k' || name[5] == 'p');
}

static inline void note_queued(struct task_struct *task)
{
	__u64 now = bpf_ktime_get_ns();
	__u32 tid = task->pid;

	if (followed_pid(task) && !is_runtime_helper(task) &&
	    bpf_map_update_elem(&queued_since, &tid, &now, BPF_ANY))
		count_lost();
}

SEC("tp_btf/sched_wakeup")
int BPF_PROG(queue_woken, struct task_struct *task)
{
	note_queued(task);
	return 0;
}

SEC("tp_btf/sched_wakeup_new")
int BPF_PROG(queue_new, struct task_struct *task)
{
	note_queued(task);
	return 0;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(queue_switch, bool preempt, struct task_struct *prev, struct task_struct *next,
	     unsigned prev_state)
{
	__u32 leaving = prev->pid, coming = next->pid;
	__u64 *since = bpf_map_lookup_elem(&queued_since, &coming);

	if (since) {
		__u64 waited = bpf_ktime_get_ns() - *since;

		record_kernel(next, process_id(next), histogram_bucket(waited), waited);
		bpf_map_delete_elem(&queued_since, &coming);
	}
	if (preempt || !prev_state)
		note_queued(prev);
	else if (followed_pid(prev)) /* it may have been woken while it was still running */
		bpf_map_delete_elem(&queued_since, &leaving);
	return 0;
}
