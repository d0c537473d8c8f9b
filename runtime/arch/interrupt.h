/* interrupt.h - what a kernel signal handler can do to the code that it interrupted. */
#pragma once

#include "arch/context.h"

enum { CODE_SYSCALL_DISPATCH = 2 }; /* of SIGSYS */
enum { SYS_URETPROBE = 335, SYS_UPROBE = 336 };

/* The restorer of the runtime's kernel signal handlers. */
void arch_signal_return(void);

/* If the program was running, arranges that the attention hook runs when the handler returns. */
void arch_interrupt_program(ucontext_t *interrupted);
/* Has the signal taken a call of arch_syscall_interruptible() out of a wait? */
bool arch_has_ended_wait(const ucontext_t *interrupted);
/* Ends a call of arch_syscall_interruptible(), if that is what was running. */
void arch_cut_syscall(ucontext_t *interrupted);
/* Has the runtime's code just made a syscall, or is it about to make one that sys_may() allows? */
bool arch_is_at_safe_syscall(const ucontext_t *interrupted);
/* Turns a fault in one of user.h's functions into -EFAULT. False if it was elsewhere. */
bool arch_recover_fault(ucontext_t *interrupted);
/* The first thing that a handler does. True if the signal was part of intercepting a syscall. */
bool arch_intercept(const siginfo_t *info, ucontext_t *interrupted);
/* Sends a syscall that dispatch has trapped to the entry stub, and tries to patch its site. */
void arch_handle_trap(ucontext_t *interrupted);
/* If the trap is of the entry stub's own instruction, makes it seem to be of the site's. */
void arch_leave_pass_through(ucontext_t *interrupted);

void context_from_machine(struct context *context, const mcontext_t *machine);
void context_to_machine(const struct context *context, mcontext_t *machine);
/* The handler returns to this code of the runtime's. */
void machine_jump(greg_t *registers, const void *code, const void *stack);

static inline bool machine_is_32_bit(const mcontext_t *machine)
{
	return (uint16_t)machine->gregs[REG_CSGSFS] == CODE_SEGMENT_32;
}
