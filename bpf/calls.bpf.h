/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* calls.bpf.h - the `syscalls` and `locks` views. The beginning and the end of each call go to the
 * tool, which pairs them. They come from the runtime's probes, or from the kernel where the runtime
 * is dormant or absent. */
#pragma once

#include <asm/unistd.h>
#include <linux/futex.h>

#include "files.bpf.h"
#include "snapshot.bpf.h"

/* So that idle threads cannot crowd out the stacks of contended mutexes. */
enum budget { FOR_WAITS, FOR_MUTEX_WAITS, FOR_WAKES, FOR_MUTEX_WAKES, BUDGETS };
enum { STACK_COST_NS = 1000000, BURST_NS = 400 * STACK_COST_NS, DOUBLING_NS = 20 * STACK_COST_NS };
enum { FIRST_BAR_NS = 10000, MOST_DOUBLINGS = 24 };

struct call_key {
	__u64 pid, id; /* of a thread, or the address of a word */
};

struct call_start {
	__u64 time_ns, is_mutex;
};

RECENT_MAP(calls_begun, struct call_key, struct call_start, 1 << 18);
/* The time is that of the last wake, or else of the first wait. */
RECENT_MAP(awaited_words, struct call_key, struct call_start, 1 << 16);
__u64 budget_spent_until[BUDGETS];

/* Decides whether a span gets a stack. Past the budget, one that is shorter than a rising bar gets
 * it by chance, and then stands for those that did not. Returns the event's weight. */
static inline __u64 draw_stack(__u64 budget, __u64 span_ns, __u64 now)
{
	__u64 *spent_until = &budget_spent_until[budget % BUDGETS], weight = TRACE_UNIT_WEIGHT;
	__u64 until = *spent_until, debt = until > now ? until - now : 0;
	__u64 doublings = debt < BURST_NS ? 0 : (debt - BURST_NS) / DOUBLING_NS;
	__u64 bar = (__u64)FIRST_BAR_NS
		    << (doublings < MOST_DOUBLINGS ? doublings : MOST_DOUBLINGS);

	if (doublings && span_ns < bar) {
		if (((__u64)bpf_get_prandom_u32() << 32 | bpf_get_prandom_u32()) % bar >= span_ns)
			return 0;
		weight = weight * bar / span_ns;
	}
	*spent_until = now + debt + STACK_COST_NS;
	return weight;
}

static inline void send_drawn(struct event *event, __u64 thread, __u64 budget,
			      const struct call_start *start)
{
	if (start)
		event->weight = draw_stack(budget + start->is_mutex,
					   event->time_ns - start->time_ns, event->time_ns);
	if (event->weight)
		send_with_stack(event, thread, !thread);
	else
		send(event);
}

static inline void note_wake(struct event *event, __u64 thread, const __u64 *arguments)
{
	struct call_key word = { event->pid, arguments[0] };
	struct call_start *since = bpf_map_lookup_elem(&awaited_words, &word);

	if (!since)
		return;
	event->kind = EVENT_WAKE;
	event->run = arguments[0];
	event->result = (int)arguments[2];
	send_drawn(event, thread, FOR_WAKES, since);
	since->time_ns = event->time_ns;
}

static __always_inline void send_call(const struct event *event, __u64 thread,
				      const __u64 *arguments, struct file_operands operands,
				      bool with_file)
{
	struct call_event *out = bpf_ringbuf_reserve(
		&events, with_file ? sizeof(*out) : offsetof(struct call_event, file.text), 0);

	if (!out) {
		count_lost();
		return;
	}
	out->event = *event;
	__builtin_memcpy(out->arguments, arguments, sizeof(out->arguments));
	if (settings.wants_stacks)
		read_registers(out->registers, thread, !thread);
	out->file.kind = FILE_NONE;
	if (with_file)
		name_file(out, operands);
	bpf_ringbuf_submit(out, BPF_RB_NO_WAKEUP);
}

static inline struct file_operands operands_of(__u64 call)
{
	barrier_var(call);
	if (call >= TRACE_CALLS)
		return (struct file_operands){ 0 };
	return (struct file_operands){ settings.operands[call].descriptor,
				       settings.operands[call].path };
}

/* `thread` is 0 for a kernel thread of the program's. */
static inline void call_begins(struct event *event, __u64 thread, const __u64 *arguments)
{
	struct call_key caller = { event->pid, event->id }, word = { event->pid, arguments[0] };
	struct call_start start = { .time_ns = event->time_ns };
	unsigned command = arguments[1] & FUTEX_CMD_MASK;

	if (settings.wants_futexes) {
		if (command == FUTEX_WAKE || command == FUTEX_WAKE_BITSET ||
		    command == FUTEX_UNLOCK_PI)
			note_wake(event, thread, arguments);
		if (!futex_command_waits(command))
			return;
		start.is_mutex = futex_looks_like_mutex(command, arguments[2]);
		bpf_map_update_elem(&awaited_words, &word, &start, BPF_NOEXIST);
	}
	if (settings.wants_stacks)
		bpf_map_update_elem(&calls_begun, &caller, &start, BPF_ANY);
	struct file_operands operands = operands_of((__u32)event->call);

	if (operands.descriptor || operands.path)
		send_call(event, thread, arguments, operands, true);
	else
		send_call(event, thread, arguments, operands, false);
}

static inline void call_ends(struct event *event, __u64 thread)
{
	enum { AGAIN = 11 };
	struct call_key caller = { event->pid, event->id };
	struct call_start *start =
		settings.wants_stacks ? bpf_map_lookup_elem(&calls_begun, &caller) : NULL;
	bool never_slept = settings.wants_futexes && event->result == -AGAIN;

	send_drawn(event, thread, FOR_WAITS, never_slept ? NULL : start);
	if (start)
		bpf_map_delete_elem(&calls_begun, &caller);
}

/* The tool works out the route from what changes between a call's two events. */
static inline bool describe_call(struct event *event, enum event_kind kind, __u64 thread,
				 __u64 carrier)
{
	__u32 pid = followed_pid(current_task());

	if (!pid)
		return false;
	describe_carrier(event, kind, pid, current_task());
	describe_thread(event, thread);
	event->call = (__s32)read_user(thread + settings.thread.call, 2);
	if (settings.wants_futexes)
		return true;
	event->run = read_user(thread + settings.thread.left_at, 8);
	event->reason = read_user(thread + settings.thread.reason, 1);
	event->pool_jobs = read_user(carrier + settings.carrier.pool_jobs, 8);
	if (read_user(thread + settings.thread.leased, 8))
		event->flags |= IS_LEASED;
	if (read_user(thread + settings.thread.own_kthread, 8))
		event->flags |= IS_PROMOTED;
	return true;
}

static __always_inline void read_arguments(__u64 *arguments, __u64 thread)
{
	const __u8 registers[TRACE_ARGUMENTS] = { 5, 4, 1, 10, 8, 9 }; /* as DWARF numbers them */

#pragma unroll
	for (int i = 0; i < TRACE_ARGUMENTS; i++)
		arguments[i] =
			thread ? read_user(thread + settings.thread.registers[registers[i]], 8) :
				 live_register(register_place(registers[i]));
}

SEC("usdt")
int BPF_USDT(call_begun, __u64 thread, __u64 carrier)
{
	struct event event = { 0 };
	__u64 arguments[TRACE_ARGUMENTS];

	if (!describe_call(&event, EVENT_CALL, thread, carrier))
		return 0;
	read_arguments(arguments, thread);
	call_begins(&event, thread, arguments);
	return 0;
}

SEC("usdt")
int BPF_USDT(call_ended, __u64 thread, __u64 carrier, __s64 result, __u8 is_emulated)
{
	struct event event = { .result = result, .flags = is_emulated ? IS_EMULATED : 0 };

	if (describe_call(&event, EVENT_RESULT, thread, carrier))
		call_ends(&event, thread);
	return 0;
}

static long check_mapping(struct task_struct *task, struct vm_area_struct *area, bool *is_runtime)
{
	char name[8] = { 0 };

	bpf_probe_read_kernel_str(name, sizeof(name),
				  BPF_CORE_READ(area, vm_file, f_path.dentry, d_name.name));
	*is_runtime = !bpf_strncmp(name, sizeof(name), "libweft");
	return 0;
}

/* The runtime also makes calls while it is dormant, and on a kernel thread that has just started.
 * Only those of arch_pass_through() in arch/entry.S, which go on with `pop %r11; lea`, are the
 * program's. */
static inline bool is_runtimes_call(void)
{
	enum { AFTER_PASSING = 0x8d485b41 };
	__u64 ip = live_register(offsetof(struct pt_regs, rip));
	bool is_runtime = false;

	bpf_find_vma(bpf_get_current_task_btf(), ip, check_mapping, &is_runtime, 0);
	return is_runtime && read_user(ip, 4) != AFTER_PASSING;
}

static inline bool describe_kernel_call(struct event *event, enum event_kind kind, long number)
{
	__u32 pid =
		settings.wants_futexes && number != __NR_futex ? 0 : followed_pid(current_task());

	if (!pid || current_kthread() || is_runtimes_call())
		return false;
	describe_carrier(event, kind, pid, current_task());
	describe_kernel_thread(event);
	event->call = (__s32)number;
	return true;
}

SEC("tp_btf/sys_enter")
int BPF_PROG(kernel_call_begun, struct pt_regs *registers, long number)
{
	struct event event = { 0 };
	__u64 arguments[TRACE_ARGUMENTS];

	if (!describe_kernel_call(&event, EVENT_CALL, number))
		return 0;
	read_arguments(arguments, 0);
	call_begins(&event, 0, arguments);
	return 0;
}

SEC("tp_btf/sys_exit")
int BPF_PROG(kernel_call_ended, struct pt_regs *registers, long result)
{
	struct event event = { .result = result };
	long number = (long)live_register(offsetof(struct pt_regs, orig_rax));

	/* The one call that erases its number. */
	if (describe_kernel_call(&event, EVENT_RESULT, number < 0 ? __NR_rt_sigreturn : number))
		call_ends(&event, 0);
	return 0;
}
