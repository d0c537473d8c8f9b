#include "arch/bystander.h"

#include "arch/interrupt.h"
#include "base/sys.h"

enum { SYSCALL_LENGTH = 2, FUTEX_32_BIT = 240, FUTEX_32_BIT_TIME64 = 422 };

extern const char arch_exempt_syscall[], arch_exempt_begins[], arch_exempt_returns[];
extern const char arch_exempt_leaves[], arch_exempt_32_bit[], arch_exempt_32_bit_returns[];
extern const char arch_exempt_32_bit_begins[], arch_sigreturn_32_bit[];

TABLE _Alignas(struct bystander) char bystanders[BYSTANDER_BYTES];

static bool is_on_altstack(const ucontext_t *frame, uintptr_t address)
{
	return address - (uintptr_t)frame->uc_stack.ss_sp < frame->uc_stack.ss_size;
}

uintptr_t bystander_idle_stack(const ucontext_t *frame)
{
	uintptr_t sp = frame->uc_mcontext.gregs[REG_RSP];

	if (machine_is_32_bit(&frame->uc_mcontext))
		sp = (uint32_t)sp;
	return is_on_altstack(frame, (uintptr_t)frame) && !is_on_altstack(frame, sp) ?
		       sp - RED_ZONE :
		       0;
}

void bystander_call(ucontext_t *frame)
{
	greg_t *r = frame->uc_mcontext.gregs;

	r[REG_R11] = r[REG_RIP];
	r[REG_RCX] = 0; /* or a handler might take the call for one that the kernel has rewound */
	r[REG_RIP] = (greg_t)arch_exempt_syscall;
}

void bystander_call_32_bit(ucontext_t *frame, void *room)
{
	greg_t *r = frame->uc_mcontext.gregs;
	const uint64_t segments = r[REG_CSGSFS];
	const greg_t back[] = { r[REG_RIP], (uint16_t)segments, r[REG_EFL], r[REG_RSP],
				(greg_t)(segments >> 48) };

	memcpy(room, back, BYSTANDER_RETURN_BYTES);
	machine_jump(r, arch_exempt_32_bit, room);
}

uint16_t bystander_select_gs(void)
{
	uint16_t selector;

	__asm__ volatile("mov %%ss, %0; mov %0, %%gs; wrgsbase %1"
			 : "=&r"(selector)
			 : "r"(gs_read()));
	return selector;
}

void bystander_return(ucontext_t *frame, bool is_32_bit)
{
	greg_t *r = frame->uc_mcontext.gregs;

	machine_jump(r, is_32_bit ? arch_sigreturn_32_bit : (const char *)arch_signal_return,
		     (void *)(is_32_bit ? (uint32_t)r[REG_RSP] : r[REG_RSP]));
}

static void leave_32_bit_call(greg_t *r)
{
	const greg_t *back = (const greg_t *)r[REG_RSP];

	r[REG_RIP] =
		back[0] - (r[REG_RIP] < (greg_t)arch_exempt_32_bit_returns ? SYSCALL_LENGTH : 0);
	r[REG_CSGSFS] = back[1] | back[4] << 48;
	r[REG_EFL] = back[2];
	r[REG_RSP] = back[3];
}

static void leave_call(greg_t *r)
{
	const char *ip = (const char *)r[REG_RIP];
	bool was_rewound = ip == arch_exempt_begins && r[REG_RCX] == (greg_t)arch_exempt_returns;

	if (ip < arch_exempt_begins)
		r[REG_RCX] = r[REG_R11];
	else if (ip < arch_exempt_leaves)
		r[REG_RCX] = *(const greg_t *)r[REG_RSP];
	if (ip != arch_exempt_syscall && ip != arch_exempt_leaves)
		r[REG_RSP] += RED_ZONE + sizeof(greg_t);
	r[REG_RIP] = r[REG_RCX] - (ip < arch_exempt_returns ? SYSCALL_LENGTH : 0);
	if (!was_rewound && ip < arch_exempt_returns)
		r[REG_RCX] = 0;
}

/* Linux takes these up again even after a handler without SA_RESTART. */
static bool always_restarts(const greg_t *r, bool is_32_bit)
{
	uint32_t number = r[REG_RAX];
	int command = (int)r[is_32_bit ? REG_RCX : REG_RSI] & FUTEX_CMD_MASK;
	bool is_futex = is_32_bit ? number == FUTEX_32_BIT || number == FUTEX_32_BIT_TIME64 :
				    number == SYS_futex;

	return is_futex && (command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2 ||
			    command == FUTEX_WAIT_REQUEUE_PI);
}

void bystander_leave_call(ucontext_t *frame, bool restarts, bool is_trapped)
{
	greg_t *r = frame->uc_mcontext.gregs;
	const char *ip = (const char *)r[REG_RIP];
	bool is_32_bit = ip >= arch_exempt_32_bit && ip <= arch_exempt_32_bit_returns;

	if (is_32_bit)
		leave_32_bit_call(r);
	else if (ip >= arch_exempt_syscall && ip <= arch_exempt_leaves)
		leave_call(r);
	else if (is_trapped) /* no call reaches the kernel from there */
		restarts = true;
	/* The kernel rewinds calls, since the runtime's handler has SA_RESTART. */
	bool was_rewound = is_32_bit ? ip == arch_exempt_32_bit_begins :
				       r[REG_RCX] == r[REG_RIP] + SYSCALL_LENGTH;

	if (was_rewound && !restarts && !always_restarts(r, is_32_bit)) {
		r[REG_RIP] += SYSCALL_LENGTH;
		r[REG_RAX] = -EINTR;
	}
	r[REG_RIP] = (greg_t)patch_original_address(r[REG_RIP]);
}
