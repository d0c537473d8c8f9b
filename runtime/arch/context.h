/* context.h - a thread's registers, and the ways into and out of the runtime.
 *
 * The program's registers are saved in its context on the way in, and the runtime runs on the
 * kernel thread's own stack. The runtime is built without vector registers, so those stay live
 * until the thread is switched out.
 *
 * The GS base finds the kernel thread. Unlike the FS base it differs for a child that shares its
 * parent's memory and TLS, and it stays valid when a thread's TLS is unmapped. bases.h says how the
 * program can use it too. */
#pragma once

#include <ucontext.h>

#include "arch/offsets.h"
#include "arch/patch/patch.h"
#include "base/sys.h"

struct context {
	long args[6]; /* rdi, rsi, rdx, r10, r8, r9 */
	long result;  /* rax: the syscall's number on the way in */
	uintptr_t ip, sp;
	uint64_t flags, rbx, rbp, r12, r13, r14, r15;
	uint64_t rcx, r11; /* meaningful only for ENTRY_INTERRUPTED */
	uintptr_t tls;
	_Atomic uint8_t attention; /* non-zero: do not return to the program yet */
	bool saved_wide;	   /* the vectors are in an XSAVE area, not in xmm */
	uint8_t entry;
	bool has_gs_base; /* of its own; only with ENTRY_INTERRUPTED */
	uint32_t mxcsr;
	_Alignas(16) uint64_t xmm[32];
};

/* Each register's name, as debuggers have it, and its member. */
#define CONTEXT_REGISTERS(X)                                                                      \
	X("rax", result), X("rdx", args[2]), X("rcx", rcx), X("rbx", rbx), X("rsi", args[1]),     \
		X("rdi", args[0]), X("rbp", rbp), X("rsp", sp), X("r8", args[4]),                 \
		X("r9", args[5]), X("r10", args[3]), X("r11", r11), X("r12", r12), X("r13", r13), \
		X("r14", r14), X("r15", r15), X("rip", ip), X("fs_base", tls)

/* What GS points at. */
struct cpu {
	struct cpu *self;
	/* Set only while the program's own code runs. Otherwise patched sites go to the kernel. */
	struct context *_Atomic program;
	void *stack;
	uintptr_t mark_from_tls; /* see bases.h, also for the next two */
	uintptr_t found_gs_base;
	bool found_other_gs;
	bool stepping;	  /* over a syscall of the kernel's own, with dispatch off */
	bool has_visitor; /* see probes.h */
};

enum { TRAP_FLAG = 0x100, ALWAYS_SET_FLAGS = 0x202 };

/* What a private call returns if it has set all of the registers itself. */
#define CONTEXT_IS_FINAL INT64_MIN

#define ASSERT_OFFSET(type, member, offset) \
	_Static_assert(offsetof(struct type, member) == (offset), #offset)
ASSERT_OFFSET(context, result, CONTEXT_RAX);
ASSERT_OFFSET(context, ip, CONTEXT_RIP);
ASSERT_OFFSET(context, flags, CONTEXT_FLAGS);
ASSERT_OFFSET(context, r15, CONTEXT_R15);
ASSERT_OFFSET(context, r11, CONTEXT_R11);
ASSERT_OFFSET(context, tls, CONTEXT_TLS);
ASSERT_OFFSET(context, has_gs_base, CONTEXT_HAS_GS_BASE);
ASSERT_OFFSET(context, attention, CONTEXT_ATTENTION);
ASSERT_OFFSET(context, entry, CONTEXT_ENTRY);
ASSERT_OFFSET(context, xmm, CONTEXT_XMM);
ASSERT_OFFSET(cpu, program, CPU_PROGRAM);
ASSERT_OFFSET(cpu, stack, CPU_STACK);
ASSERT_OFFSET(cpu, mark_from_tls, CPU_MARK_FROM_TLS);
_Static_assert(sizeof(struct context) == CONTEXT_BYTES, "CONTEXT_BYTES");

/* Calls upward. The first two return the context to run next. */
extern struct arch_hooks {
	struct context *(*syscall)(struct context *caller);
	struct context *(*attention)(struct context *context);
	/* A clone while dormant, on the caller's stack. If it returns, the kernel gets the call. */
	void (*dormant_clone)(struct context *caller);
	/* A private call's function, which gives the thread a kernel thread of its own. */
	long (*promote)(struct context *caller);
	/* Where a thread's own GS base is kept. */
	uintptr_t *(*gs_base_of)(struct context *context);
	bool (*is_cpu)(uintptr_t address);
	/* For compat/compat.h. */
	void (*handle_32_bit_trap)(mcontext_t *machine);
	sigbits (*mask_of)(struct context *context);
	long (*set_robust_list_32)(struct context *context, uint32_t head);
	/* In the handler: is the trap of a 32-bit call the program's to handle? May be NULL. */
	bool (*claims_trap)(uintptr_t address);
} arch_hooks;
ASSERT_OFFSET(arch_hooks, dormant_clone, HOOK_DORMANT_CLONE);

/* While this is zero, patched sites go to the kernel and GS is not looked at. */
extern uint32_t arch_active;

/* Jump here with the return address in r11. */
void arch_entry_narrow(void);
void arch_entry_wide(void);
/* A syscall from the runtime's own code while it runs as part of the program. `e` is both the fifth
 * argument and the sixth. */
long arch_program_syscall(long number, long a, long b, long c, long d, long e);
__attribute__((noreturn)) void arch_run_program(struct context *context);

/* Saves the callee's registers and stack in `from`. Returns the `value` of whoever comes back. */
long arch_switch_stack(void **from, void *to, long value);
/* Calls function(argument) on another stack; returns its result, or a value switched back. */
long arch_call_on_stack(void **from, void *top, long (*function)(void *), void *argument);
/* Likewise function(context). To an unwinder the context is its caller. */
long arch_call_for_program(void **from, void *top, long (*function)(void *),
			   struct context *context);
/* Calls function(argument) on another stack, for good. */
__attribute__((noreturn)) void arch_move_to_stack(void *top, void (*function)(void *),
						  void *argument);

/* Calls function(argument) for good. To an unwinder the context is its caller. */
__attribute__((noreturn)) void arch_call_beneath(const struct context *context,
						 void (*function)(void *), void *argument);

/* Makes a clone or clone3 call whose child runs child(argument), on `stack` if not NULL. */
long arch_clone(long number, const long args[6], void (*child)(void *), void *argument,
		void *stack);
/* Ends this kernel thread and unmaps the stack that it is on. Signals must be blocked. */
__attribute__((noreturn)) void arch_exit_unmapping(void *stack, size_t size);

/* A syscall that gives up if any of `mask` is set in `flag`, or if arch_cut_syscall() finds it.
 * Then it returns -ERESTARTNOINTR if it had not begun, and otherwise what the kernel says. */
long arch_syscall_interruptible(long number, const long args[6], _Atomic uint8_t *flag,
				uint8_t mask);

static inline struct cpu *cpu_self(void)
{
	struct cpu *cpu;

	__asm__ volatile("mov %%gs:0, %0" : "=r"(cpu));
	return cpu;
}

static inline uintptr_t gs_read(void)
{
	uintptr_t base;

	__asm__ volatile("rdgsbase %0" : "=r"(base));
	return base;
}

static inline void cpu_install(const struct cpu *cpu)
{
	__asm__ volatile("wrgsbase %0" : : "r"(cpu) : "memory");
}

/* Also updates the kernel's copy of the base, by which eBPF programs find the record. */
void cpu_install_visibly(const struct cpu *cpu);

static inline uintptr_t tls_read(void)
{
	uintptr_t base;

	__asm__ volatile("rdfsbase %0" : "=r"(base));
	return base;
}

static inline void tls_write(uintptr_t base)
{
	__asm__ volatile("wrfsbase %0" : : "r"(base) : "memory");
}

/* Points FS at a blank block, for calls into libraries that read their stack canary there. */
void tls_use_blank(void);

/* Makes the thread repeat its syscall when it next runs. */
static inline void context_restart(struct context *context, long number)
{
	context->ip = patch_resume_address(context->ip - 2);
	context->result = number;
}

/* Sets the registers that a syscall instruction does, which the entry stub has not saved. */
static inline void context_note_syscall(struct context *context, uintptr_t return_address)
{
	context->rcx = return_address;
	context->r11 = context->flags;
}

/* Why this CPU or process cannot run virtual threads, or NULL. */
const char *arch_obstacle(void);
/* Syscalls from there are never dispatched. */
bool arch_is_runtime_code(uintptr_t address);
/* Turns syscall dispatch on or off for this kernel thread. */
long arch_dispatch_syscalls(bool on);
/* Turns it on for as long as the selector, if there is one, says so. */
long arch_dispatch_syscalls_by(const _Atomic char *selector);
/* False if a seccomp filter forbids turning that on. */
bool arch_may_dispatch_syscalls(void);
