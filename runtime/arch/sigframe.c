#include "arch/sigframe.h"

#include "arch/interrupt.h"
#include "arch/patch/patch.h"
#include "arch/user.h"
#include "arch/vectors.h"

enum {
	CONTEXT_FLAGS_OF_KERNEL = 7, /* extended state, and a stack segment that is restored */
	SOFTWARE_BYTES_OFFSET = 464,
};

/* The kernel's ucontext: glibc's has a longer mask, and more behind it. */
struct kernel_ucontext {
	unsigned long flags;
	void *link;
	stack_t stack;
	mcontext_t machine;
	sigbits mask;
};

struct frame {
	void *return_address;
	struct kernel_ucontext context;
	siginfo_t info;
};

/* Jumps to `syscall`, to make rt_sigreturn. */
__attribute__((noreturn)) void arch_return_through(const struct kernel_ucontext *context,
						   uintptr_t syscall);

struct fault_detail sigframe_fault_detail(const ucontext_t *interrupted)
{
	const greg_t *registers = interrupted->uc_mcontext.gregs;

	return (struct fault_detail){ registers[REG_ERR], registers[REG_TRAPNO],
				      registers[REG_CR2] };
}

size_t sigframe_store_vectors(char *area, size_t prefix)
{
	const uint32_t end_mark = FP_XSTATE_MAGIC2;
	struct _fpx_sw_bytes marks = {
		.magic1 = FP_XSTATE_MAGIC1,
		.xstate_bv = vector_format.features,
		.xstate_size = vector_format.size,
	};
	size_t size = marks.xstate_size + sizeof(end_mark);

	marks.extended_size = prefix + size;
	WEFT_CHECK(size <= LARGEST_VECTOR_STATE, "the CPU's vector state is too large");
	memset(area, 0, marks.xstate_size);
	vectors_store(area);
	memcpy(area + SOFTWARE_BYTES_OFFSET, &marks, sizeof(marks));
	memcpy(area + marks.xstate_size, &end_mark, sizeof(end_mark));
	return size;
}

static void describe(struct kernel_ucontext *saved, const struct context *context,
		     const struct frame_state *state, uintptr_t vectors)
{
	*saved = (struct kernel_ucontext){
		.flags = CONTEXT_FLAGS_OF_KERNEL,
		.stack = state->altstack,
		.mask = state->mask,
	};
	context_to_machine(context, &saved->machine);
	saved->machine.gregs[REG_OLDMASK] = (greg_t)state->mask;
	saved->machine.fpregs = (fpregset_t)vectors;
}

int sigframe_push(struct context *context, const struct frame_request *request)
{
	_Alignas(64) char vectors[LARGEST_VECTOR_STATE];
	size_t vectors_size = sigframe_store_vectors(vectors, 0);
	uintptr_t vectors_at = ALIGN_DOWN(request->top - vectors_size, 64);
	uintptr_t frame_at = ALIGN_DOWN(vectors_at - sizeof(struct frame), 16) - 8;
	struct frame frame = { .return_address = request->action->restorer,
			       .info = *request->info };

	/* An unwinder knows nothing of trampolines, so show it the code they stand for. */
	context->ip = patch_original_address(context->ip);
	describe(&frame.context, context, &request->state, vectors_at);
	frame.context.machine.gregs[REG_ERR] = request->fault.error;
	frame.context.machine.gregs[REG_TRAPNO] = request->fault.trap;
	frame.context.machine.gregs[REG_CR2] = request->fault.address;
	if (frame_at <= request->bottom || user_copy((void *)vectors_at, vectors, vectors_size) ||
	    USER_WRITE(frame_at, &frame))
		return -EFAULT;

	vectors_reset();
	context->args[0] = request->info->si_signo;
	context->args[1] = (long)(frame_at + offsetof(struct frame, info));
	context->args[2] = (long)(frame_at + offsetof(struct frame, context));
	context->result = 0;
	context->sp = frame_at;
	context->ip = (uintptr_t)request->action->handler;
	context->flags = (uint32_t)context->flags & ~HANDLER_CLEARS_FLAGS; /* in 64-bit mode */
	return 0;
}

int sigframe_pop(struct context *context, struct frame_state *state)
{
	struct kernel_ucontext saved;

	if (USER_READ(&saved, context->sp))
		return -EFAULT;
	if (!saved.machine.fpregs)
		vectors_reset();
	else if (vectors_restore(saved.machine.fpregs))
		return -EFAULT;
	context_from_machine(context, &saved.machine);
	context->ip = patch_resume_address(context->ip);
	*state = (struct frame_state){ saved.mask, saved.stack };
	return 0;
}

bool sigframe_repeat_fault(struct context *context, const siginfo_t *info)
{
	enum { TRAP_FLAG = 0x100, BREAKPOINT = 0xcc };
	uint8_t last = 0;

	/* A trap comes after its instruction, and has no other way to end. */
	if (info->si_signo == SIGTRAP) {
		if (info->si_code != SI_KERNEL || USER_READ(&last, context->ip - 1) ||
		    last != BREAKPOINT)
			return false;
		context->ip--;
		return true;
	}
	if (info->si_signo == SIGSYS ||
	    (info->si_signo == SIGBUS && info->si_code == BUS_MCEERR_AO))
		return false;
	context->flags |= TRAP_FLAG;
	return true;
}

void sigframe_return_to(const ucontext_t *interrupted)
{
	arch_return_through((const struct kernel_ucontext *)interrupted,
			    (uintptr_t)arch_signal_return);
}

static __attribute__((noreturn)) void resume(const struct context *context,
					     const struct frame_state *state, uintptr_t syscall)
{
	_Alignas(64) char vectors[LARGEST_VECTOR_STATE];
	struct kernel_ucontext saved;

	sigframe_store_vectors(vectors, 0);
	describe(&saved, context, state, (uintptr_t)vectors);
	arch_return_through(&saved, syscall);
}

void sigframe_resume_natively(const struct context *context, const struct frame_state *state)
{
	resume(context, state, (uintptr_t)arch_signal_return);
}

bool context_follows_syscall(const struct context *context)
{
	enum { SYSCALL_BYTES = 0x050f };
	uint16_t bytes = 0;

	return !USER_READ(&bytes, context->ip - sizeof(bytes)) && bytes == SYSCALL_BYTES;
}

void sigframe_resume_by_own_call(const struct context *context, const struct frame_state *state)
{
	resume(context, state, context->ip);
}
