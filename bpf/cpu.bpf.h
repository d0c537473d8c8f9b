/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* cpu.bpf.h - the `cpu` view: at each tick, whose work a CPU is doing. */
#pragma once

#include "snapshot.bpf.h"

/* Returns the thread that the calling kernel thread works for, if its stack can be found. */
static inline __u64 describe_work(struct event *event, __u64 kthread)
{
	__u64 thread = read_user(kthread + settings.carrier.current, 8);
	bool runs_program = read_user(kthread + settings.carrier.program, 8);

	if (!thread) {
		describe_kernel_thread(event);
		event->flags = IN_RUNTIME | HAS_NO_THREAD;
		return 0;
	}
	describe_thread(event, thread);
	if (runs_program && !is_on_runtime_stack(kthread))
		return thread;
	event->flags = IN_RUNTIME;
	if (runs_program) /* in one of the runtime's signal handlers */
		return 0;
	if (read_user(thread + settings.thread.entry, 1) != settings.thread.interrupted_entry)
		event->call = (__s32)read_user(thread + settings.thread.call, 2);
	return thread;
}

SEC("perf_event")
int cpu_tick(void *context)
{
	struct event event = { .call = NOT_IN_CALL };
	__u32 pid = followed_pid(current_task());

	if (!pid)
		return 0;
	__u64 kthread = current_kthread(), thread = 0;

	describe_carrier(&event, EVENT_SAMPLE, pid, current_task());
	if (kthread)
		thread = describe_work(&event, kthread);
	else
		describe_kernel_thread(&event);
	event.live_ip = live_register(offsetof(struct pt_regs, rip));
	event.live_call = (__s64)live_register(offsetof(struct pt_regs, orig_rax));
	if (thread && event.flags & IN_RUNTIME)
		event.flags |= HAS_SAVED_REGISTERS;
	struct stack_event *out = take_stack(&event, thread, !(event.flags & HAS_SAVED_REGISTERS));

	if (!out)
		return 0;
	long bytes = bpf_get_stack(context, out->kernel, sizeof(out->kernel), 0);

	out->kernel_frames = bytes > 0 ? (__u64)bytes / sizeof(*out->kernel) : 0;
	bpf_ringbuf_submit(out, BPF_RB_NO_WAKEUP);
	return 0;
}
