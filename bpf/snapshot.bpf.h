/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* snapshot.bpf.h - which thread is running, and its stack. Few libraries keep frame pointers, so a
 * stack is copied out for the tool to unwind. */
#pragma once

#include "follow.bpf.h"

/* The runtime's record of the calling kernel thread, or 0. A child keeps the base. */
static inline __u64 current_kthread(void)
{
	struct task_struct *task = current_task();
	__u64 record = BPF_CORE_READ(task, thread.gsbase);

	return record && read_user(record + settings.carrier.tid, 4) == own_id(task) ? record : 0;
}

static inline void describe_thread(struct event *event, __u64 thread)
{
	event->id = read_user(thread + settings.thread.id, 4);
	bpf_probe_read_user(event->name, TRACE_NAME_BYTES, (void *)(thread + settings.thread.name));
}

/* After describe_carrier(). */
static inline void describe_kernel_thread(struct event *event)
{
	event->id = event->tid;
	event->flags = IS_KERNEL_THREAD;
	__builtin_memcpy(event->name, event->carrier_name, TRACE_NAME_BYTES);
}

static inline __u64 live_register(unsigned place)
{
	const char *frame = (const char *)bpf_task_pt_regs(bpf_get_current_task_btf());
	__u64 value = 0;

	bpf_probe_read_kernel(&value, sizeof(value), frame + place);
	return value;
}

/* Where one of DWARF's registers is in the kernel's entry frame. */
static __always_inline unsigned register_place(unsigned number)
{
#define AT(name) offsetof(struct pt_regs, name)
	const __u8 places[TRACE_REGISTERS] = { AT(rax), AT(rdx), AT(rcx), AT(rbx), AT(rsi), AT(rdi),
					       AT(rbp), AT(rsp), AT(r8),  AT(r9),  AT(r10), AT(r11),
					       AT(r12), AT(r13), AT(r14), AT(r15), AT(rip) };
#undef AT

	return places[number];
}

static inline bool is_on_runtime_stack(__u64 kthread)
{
	return read_user(kthread + settings.carrier.stack, 8) -
		       live_register(offsetof(struct pt_regs, rsp)) <=
	       settings.carrier.stacks_below;
}

static inline void read_registers(__u64 *registers, __u64 thread, bool live)
{
	if (live) {
#pragma unroll
		for (unsigned i = 0; i < TRACE_REGISTERS; i++)
			registers[i] = live_register(register_place(i));
		return;
	}
	for (unsigned i = 0; i < TRACE_REGISTERS; i++)
		registers[i] = read_user(thread + settings.thread.registers[i], 8);
}

/* Returns a record to submit, or NULL. `thread` may be 0 if the registers are live. */
static __always_inline struct stack_event *take_stack(const struct event *event, __u64 thread,
						      bool live)
{
	struct stack_event *out = bpf_ringbuf_reserve(&events, sizeof(*out), 0);
	struct task_struct *task = current_task();
	/* glibc puts a thread's TLS at the top of its stack. */
	__u64 top = thread ? read_user(thread + settings.thread.fs_base, 8) :
			     BPF_CORE_READ(task, thread.fsbase);

	if (!out) {
		count_lost();
		return NULL;
	}
	out->event = *event;
	read_registers(out->registers, thread, live);
	__u64 start = out->registers[TRACE_RSP] & ~(TRACE_PAGE_BYTES - 1UL);

	out->stack_start = start;
	out->stack_bytes = out->kernel_frames = 0;
	for (__u64 i = 0; i < TRACE_STACK_PAGES; i++) {
		__u64 page = start + i * TRACE_PAGE_BYTES;

		if ((start <= top && top < page) ||
		    bpf_probe_read_user(out->stack[i], TRACE_PAGE_BYTES, (void *)page))
			break;
		out->stack_bytes += TRACE_PAGE_BYTES;
	}
	return out;
}

static inline void send_with_stack(const struct event *event, __u64 thread, bool live)
{
	struct stack_event *out = take_stack(event, thread, live);

	if (out)
		bpf_ringbuf_submit(out, BPF_RB_NO_WAKEUP);
}
