/* sharer_clone.c - the children of a sharer (syscall/signal/signal_sharing.c). Its call is made in
 * the signal handler, and the child leaves through a copy of that handler's frame. */
#include "arch/interrupt.h"
#include "arch/vectors.h"
#include "base/memory.h"
#include "syscall/signal/signals.h"
#include "syscall/thread/calls.h"
#include "syscall/thread/clone.h"

enum { STACK_BYTES = 16 * KIB, FRAME_BYTES = offsetof(ucontext_t, uc_sigmask) + sizeof(sigbits) };

struct start {
	ucontext_t frame;
	uint64_t flags;
};

struct work {
	char stack[STACK_BYTES], child_stack[STACK_BYTES];
	struct start start;
	struct context call;
	struct clone_request request;
	char *handler_sp;
	/* A vfork child goes on where the handler's frames are. */
	char saved[2 * STACK_BYTES];
};

PER_ACTIVATION _Atomic bool sharers_have_children;

static void begin(void *data)
{
	struct start *start = data;
	sigbits *mask = (sigbits *)&start->frame.uc_sigmask;

	if (start->flags & CLONE_SIGHAND)
		*mask = signal_sharing_begin(*mask);
	else
		signal_actions_export(start->flags & CLONE_CLEAR_SIGHAND);
	sigframe_return_to(&start->frame);
}

/* Nothing tells when such a child has left, so it starts on its own stack. */
static long clone_alongside(struct work *w)
{
	struct start *start =
		(struct start *)ALIGN_DOWN(w->request.sp - RED_ZONE - sizeof(*start), 16);

	w->start.frame.uc_mcontext.fpregs = NULL;
	w->start.frame.uc_stack = (stack_t){ .ss_flags = SS_DISABLE };
	if (w->request.flags & CLONE_SIGHAND)
		STORE(&sharers_have_children, true, relaxed);
	return signal_sharing_copy(start, &w->start, sizeof(*start)) ?:
		       arch_clone(w->call.result, w->call.args, begin, start, start);
}

static long clone_and_wait(void *data)
{
	struct work *w = data;
	char *end =
		(char *)w->start.frame.uc_mcontext.fpregs + vector_format.size + sizeof(uint32_t);
	size_t size = MIN((size_t)(end - w->handler_sp), sizeof(w->saved));

	memcpy(w->saved, w->handler_sp, size);
	long pid = arch_clone(w->call.result, w->call.args, begin, &w->start,
			      w->child_stack + STACK_BYTES);

	memcpy(w->handler_sp, w->saved, size);
	return pid;
}

static long clone_from(struct work *w, const ucontext_t *frame)
{
	struct context child = w->call;

	child.result = 0;
	child.sp = w->request.sp;
	memcpy(&w->start.frame, frame, FRAME_BYTES);
	context_to_machine(&child, &w->start.frame.uc_mcontext);
	w->start.flags = w->request.flags;
	if ((w->request.flags & (CLONE_VM | CLONE_VFORK)) == CLONE_VM)
		return clone_alongside(w);
	return arch_call_on_stack((void **)&w->handler_sp, w->stack + STACK_BYTES, clone_and_wait,
				  w);
}

long sharer_clone(ucontext_t *frame)
{
	struct work *w = pages_map_lasting(sizeof(*w));

	if (!w)
		return -ENOMEM;
	context_from_machine(&w->call, &frame->uc_mcontext);
	long result = clone_parse(&w->call, w->call.result, &w->request, signal_sharing_copy) ?:
			      clone_from(w, frame);

	pages_unmap_lasting(w, sizeof(*w));
	return result;
}
