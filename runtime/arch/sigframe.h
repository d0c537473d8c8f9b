/* sigframe.h - signal frames as the kernel builds them. The thread's vectors must be live. */
#pragma once

#include "arch/context.h"

enum { LARGEST_VECTOR_STATE = 12 * 1024 };
enum { HANDLER_CLEARS_FLAGS = 0x10500 }; /* resume, direction, trap */

/* What the CPU said about a fault, for the frame's machine context. */
struct fault_detail {
	greg_t error, trap, address;
};

/* The thread state, other than registers, that a frame carries and a return restores. */
struct frame_state {
	sigbits mask;
	stack_t altstack;
};

struct frame_request {
	const siginfo_t *info;
	const struct kernel_sigaction *action;
	struct fault_detail fault;
	struct frame_state state;
	uintptr_t top;	  /* the frame goes below this, */
	uintptr_t bottom; /* and not below this */
};

struct fault_detail sigframe_fault_detail(const ucontext_t *interrupted);
/* Stores the live vectors, marked with their size and that of what the frame has just before them.
 * Returns the first. */
size_t sigframe_store_vectors(char *area, size_t prefix);
/* Builds a frame and points the context at the handler. Returns 0 or -EFAULT. */
int sigframe_push(struct context *context, const struct frame_request *request);
/* Does rt_sigreturn's work on the context. Returns 0 or -EFAULT. */
int sigframe_pop(struct context *context, struct frame_state *state);
/* Makes the context run the instruction that faulted, and then trap. False if it cannot. */
bool sigframe_repeat_fault(struct context *context, const siginfo_t *info);
/* Returns from a kernel signal handler at once. */
__attribute__((noreturn)) void sigframe_return_to(const ucontext_t *interrupted);
/* Leaves the runtime for good: the kernel installs the registers and the state in one step. */
__attribute__((noreturn)) void sigframe_resume_natively(const struct context *context,
							const struct frame_state *state);
/* Is there a syscall instruction just before the context's next one, and not a patch? */
bool context_follows_syscall(const struct context *context);
/* Leaves by the syscall instruction at which the context is to go on. */
__attribute__((noreturn)) void sigframe_resume_by_own_call(const struct context *context,
							   const struct frame_state *state);
