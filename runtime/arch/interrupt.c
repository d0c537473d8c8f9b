#include "arch/interrupt.h"

#include <linux/audit.h>

#include "arch/bases.h"
#include "arch/patch/patch.h"
#include "arch/probes.h"
#include "base/clock.h"

enum { PROGRAM_FLAGS = 0x50dd5 };

extern const char arch_entry_end[], arch_exit_begin[], arch_exit_end[], arch_attend[];
extern const char arch_attend_with_gs_base[], arch_call[], arch_call_with_gs_base[];
extern const char arch_pass_through[], arch_passed_through[];
extern const char arch_interruptible_begin[], arch_interruptible_end[];
extern const char arch_user_begin[], arch_user_end[];

/* For each word of a context, in order, its place in the kernel's frame. */
static const uint8_t machine_index[] = {
	REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8,  REG_R9,  REG_RAX, REG_RIP, REG_RSP,
	REG_EFL, REG_RBX, REG_RBP, REG_R12, REG_R13, REG_R14, REG_R15, REG_RCX, REG_R11,
};
_Static_assert(sizeof(machine_index) * 8 == offsetof(struct context, tls), "every register");

typedef greg_t __attribute__((may_alias)) register_word;

void context_from_machine(struct context *context, const mcontext_t *machine)
{
	for (size_t i = 0; i < ARRAY_SIZE(machine_index); i++)
		((register_word *)context)[i] = machine->gregs[machine_index[i]];
	context->flags = (context->flags & PROGRAM_FLAGS) | ALWAYS_SET_FLAGS |
			 (uint64_t)machine_is_32_bit(machine) << FLAG_32_BIT_CODE;
	context->entry = ENTRY_INTERRUPTED;
}

static greg_t segments(bool for_32_bit_code)
{
	uint16_t code, stack;

	__asm__("mov %%cs, %0; mov %%ss, %1" : "=r"(code), "=r"(stack));
	return (greg_t)((uint64_t)stack << 48 | (for_32_bit_code ? CODE_SEGMENT_32 : code));
}

void context_to_machine(const struct context *context, mcontext_t *machine)
{
	for (size_t i = 0; i < ARRAY_SIZE(machine_index); i++)
		machine->gregs[machine_index[i]] = ((const register_word *)context)[i];
	machine->gregs[REG_EFL] = (uint32_t)context->flags;
	machine->gregs[REG_CSGSFS] = segments(context->flags >> FLAG_32_BIT_CODE);
}

void machine_jump(greg_t *registers, const void *code, const void *stack)
{
	registers[REG_RSP] = (greg_t)stack;
	registers[REG_RIP] = (greg_t)code;
	registers[REG_EFL] = ALWAYS_SET_FLAGS;
	registers[REG_CSGSFS] = segments(false);
}

static bool is_within(const ucontext_t *interrupted, const void *begin, const void *end)
{
	uintptr_t ip = interrupted->uc_mcontext.gregs[REG_RIP];

	return ip >= (uintptr_t)begin && ip < (uintptr_t)end;
}

/* The handler returns to this label of entry.S, and leaves GS as it is. */
static void divert(struct context *context, greg_t *registers, const char *label)
{
	struct cpu *cpu = cpu_self();

	STORE(&cpu->program, NULL, relaxed);
	cpu->found_other_gs = false;
	registers[REG_RBX] = (greg_t)context;
	machine_jump(registers, label, cpu->stack);
}

void arch_interrupt_program(ucontext_t *interrupted)
{
	struct context *context = LOAD(&cpu_self()->program, relaxed);
	greg_t *registers = interrupted->uc_mcontext.gregs;

	if (!context)
		return;
	if (is_within(interrupted, arch_entry_wide, arch_entry_end))
		registers[REG_RIP] = registers[REG_R11] - 2;
	if (is_within(interrupted, arch_exit_begin, arch_exit_end)) {
		divert(context, registers, arch_attend);
		return;
	}
	context_from_machine(context, &interrupted->uc_mcontext);
	divert(context, registers, bases_capture(context) ? arch_attend_with_gs_base : arch_attend);
}

bool arch_has_ended_wait(const ucontext_t *interrupted)
{
	const greg_t *r = interrupted->uc_mcontext.gregs;

	return r[REG_RIP] == (greg_t)arch_interruptible_end ?
		       r[REG_RAX] == -EINTR :
		       is_within(interrupted, arch_interruptible_begin, arch_interruptible_end) &&
			       r[REG_RCX] == (greg_t)arch_interruptible_end;
}

void arch_cut_syscall(ucontext_t *interrupted)
{
	greg_t *registers = interrupted->uc_mcontext.gregs;

	if (!is_within(interrupted, arch_interruptible_begin, arch_interruptible_end))
		return;
	/* The handlers have SA_RESTART, so the kernel has rewound a call that may be restarted. */
	bool had_begun = registers[REG_RCX] == (greg_t)arch_interruptible_end;

	registers[REG_RAX] = had_begun ? -ERESTARTSYS : -ERESTARTNOINTR;
	registers[REG_RIP] = (greg_t)arch_interruptible_end;
}

bool arch_is_at_safe_syscall(const ucontext_t *interrupted)
{
	const greg_t *r = interrupted->uc_mcontext.gregs;
	const long args[6] = {
		r[REG_RDI], r[REG_RSI], r[REG_RDX], r[REG_R10], r[REG_R8], r[REG_R9]
	};
	const uint8_t *code = (const uint8_t *)r[REG_RIP];

	if (r[REG_RIP] == r[REG_RCX] || r[REG_RIP] == (greg_t)arch_interruptible_end)
		return true;
	return code[0] == 0x0f && code[1] == 0x05 && sys_may(r[REG_RAX], args);
}

bool arch_recover_fault(ucontext_t *interrupted)
{
	if (!is_within(interrupted, arch_user_begin, arch_user_end))
		return false;
	interrupted->uc_mcontext.gregs[REG_RAX] = -EFAULT;
	interrupted->uc_mcontext.gregs[REG_RIP] = (greg_t)arch_user_end;
	return true;
}

void arch_leave_pass_through(ucontext_t *interrupted)
{
	greg_t *r = interrupted->uc_mcontext.gregs;

	if (r[REG_RIP] != (greg_t)arch_passed_through)
		return;
	r[REG_RIP] = r[REG_RCX] = *(greg_t *)r[REG_RSP];
	r[REG_RSP] += RED_ZONE + sizeof(greg_t);
}

/* For a thread whose bases the entry stub would not trust. */
static void enter_from_handler(struct context *context, ucontext_t *interrupted)
{
	greg_t *r = interrupted->uc_mcontext.gregs;

	arch_leave_pass_through(interrupted);
	context_from_machine(context, &interrupted->uc_mcontext);
	divert(context, r, bases_capture(context) ? arch_call_with_gs_base : arch_call);
}

void arch_handle_trap(ucontext_t *interrupted)
{
	struct context *context = LOAD(&cpu_self()->program, relaxed);
	greg_t *r = interrupted->uc_mcontext.gregs;

	if (!context) {
		/* The runtime called the vDSO, which fell back on the kernel. With this clock
		 * source it always will, and a trap is fatal while SIGSYS is blocked or ignored. */
		if (r[REG_RAX] == SYS_clock_gettime && (clockid_t)r[REG_RDI] == CLOCK_MONOTONIC)
			clock_function = clock_by_syscall;
		r[REG_RAX] = sys(r[REG_RAX], r[REG_RDI], r[REG_RSI], r[REG_RDX], r[REG_R10],
				 r[REG_R8], r[REG_R9]);
		return;
	}
	if (cpu_self()->found_other_gs || context->tls != tls_read() ||
	    r[REG_RIP] == (greg_t)arch_passed_through) {
		enter_from_handler(context, interrupted);
		return;
	}
	uintptr_t tls = tls_read();

	tls_use_blank(); /* the program's may point nowhere */
	patch_trapped_site(r[REG_RIP] - 2, r[REG_RAX]);
	tls_write(tls);
	r[REG_R11] = r[REG_RIP];
	r[REG_RIP] = (greg_t)arch_entry_wide;
}

/* The kernel's trampolines for probes make syscalls that work only from where they are. So dispatch
 * goes off for one step. Any signal ends that; if the call is still to come, it traps again. */
static bool begin_step(greg_t *registers)
{
	if (arch_dispatch_syscalls(false))
		return false;
	cpu_self()->stepping = true;
	registers[REG_RIP] -= 2;
	registers[REG_EFL] |= TRAP_FLAG;
	return true;
}

static void end_step(greg_t *registers)
{
	if (!cpu_self()->has_visitor)
		registers[REG_EFL] &= ~TRAP_FLAG;
	cpu_self()->stepping = false;
	WEFT_CHECK(!arch_dispatch_syscalls(true), "syscall dispatch was refused");
}

bool arch_intercept(const siginfo_t *info, ucontext_t *interrupted)
{
	greg_t *registers = interrupted->uc_mcontext.gregs;
	bool is_step = info->si_signo == SIGTRAP && info->si_code == TRAP_TRACE;

	if (unlikely(cpu_self()->stepping)) {
		end_step(registers);
		return is_step;
	}
	if (unlikely(cpu_self()->has_visitor) && is_step) {
		if (registers[REG_RIP] - LOAD(&probe_page, relaxed) >= PAGE_BYTES)
			arch_interrupt_program(interrupted);
		return true;
	}
	if ((info->si_signo == SIGSEGV || info->si_signo == SIGBUS) && info->si_code > 0 &&
	    is_within(interrupted, arch_entry_wide, arch_entry_end)) {
		registers[REG_RIP] = (greg_t)arch_pass_through;
		return true;
	}
	if (info->si_signo != SIGSYS || info->si_code != CODE_SYSCALL_DISPATCH)
		return false;
	if (info->si_arch == AUDIT_ARCH_I386 && arch_hooks.claims_trap &&
	    arch_hooks.claims_trap(registers[REG_RIP]))
		return false;
	bool is_probe = info->si_syscall == SYS_URETPROBE || info->si_syscall == SYS_UPROBE;

	if (info->si_arch == AUDIT_ARCH_X86_64 && info->si_syscall == SYS_URETPROBE)
		STORE(&probe_page, ALIGN_DOWN(registers[REG_RIP], PAGE_BYTES), relaxed);
	if (info->si_arch == AUDIT_ARCH_I386)
		arch_hooks.handle_32_bit_trap(&interrupted->uc_mcontext);
	else if (!is_probe || !begin_step(registers))
		arch_handle_trap(interrupted);
	return true;
}
