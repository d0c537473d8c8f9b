/* process.c - making, replacing, ending and awaiting processes. A child has one thread, and leaves
 * the runtime at once with that thread's state. */
#include <sys/wait.h>

#include "arch/bases.h"
#include "arch/compat/compat.h"
#include "arch/patch/patch.h"
#include "arch/probes.h"
#include "base/memory.h"
#include "base/options.h"
#include "io/fd/hidden.h"
#include "io/fd/shared_table.h"
#include "io/reopening.h"
#include "sched/kernel/lease.h"
#include "sched/kernel/promote.h"
#include "sched/kernel/supply.h"
#include "sched/trace.h"
#include "stack/stacks.h"
#include "syscall/call/stats.h"
#include "syscall/futex/escort.h"
#include "syscall/signal/signals.h"
#include "syscall/thread/calls.h"
#include "syscall/thread/clone.h"
#include "syscall/thread/libc_rseq.h"
#include "syscall/thread/seccomp.h"
#include "syscall/thread/sharer.h"

enum { CHILD_STACK_BYTES = 32 * KIB };

/* Apart from the parent's stacks, since the child may share memory with it. */
struct child {
	char stack[CHILD_STACK_BYTES];
	struct context context;
	struct frame_state state;
	uintptr_t gs_base;
	struct rseq_registration resting_rseq;
	uint64_t flags;
	_Atomic bool *made; /* see copying.c */
	struct escort *escort;
	const struct sharer *record;
	struct link link;
	pid_t pid;
	_Atomic bool is_native; /* it needs no more of the runtime's memory than this */
};

/* Children that share memory and run alongside. Only its end tells that one has left its stack, so
 * that outlasts the runtime. */
static PER_ACTIVATION struct {
	LOCK(companions) lock;
	struct list list;
} companions;

#define SECTION_BOUNDS(name)                                              \
	extern char name##_start[] __asm__("__start_weft_" #name) HIDDEN; \
	extern char name##_end[] __asm__("__stop_weft_" #name) HIDDEN
#define HIDDEN __attribute__((visibility("hidden")))

SECTION_BOUNDS(activation);
SECTION_BOUNDS(activation_busy);
SECTION_BOUNDS(activation_tables);

void process_zero_activation(void)
{
	pages_zero(activation_start, activation_end - activation_start);
	pages_zero(activation_busy_start, activation_busy_end - activation_busy_start);
	pages_zero(activation_tables_start, activation_tables_end - activation_tables_start);
}

void process_become_dormant(void)
{
	STORE(&sys_is_forbidden, NULL, relaxed); /* it reads the kernel thread's record */
	stacks_leave_behind();
	pages_unmap_all();
	process_zero_activation();
	cpu_install(NULL);
}

static void start_child(void *argument)
{
	struct child *child = argument;

	copying_report(child->made);
	if (!(child->flags & CLONE_SIGHAND))
		signal_actions_export(child->flags & CLONE_CLEAR_SIGHAND);
	if (!(child->flags & (CLONE_FILES | CLONE_VM)))
		hidden_close_all();
	if (child->flags & CLONE_VM) {
		escort_attach(child->escort, &child->state, child->stack, sizeof(child->stack));
		bystander_become(child->record, 0);
		if (child->flags & CLONE_SIGHAND)
			child->state.mask = signal_sharing_begin(child->state.mask);
		STORE(&child->is_native, true, release);
	} else {
		if (child->resting_rseq.area)
			rseq_attach_afresh(&child->resting_rseq);
		process_become_dormant();
		unlock(&patch_lock);
		cpu_install((void *)child->gs_base);
	}
	sigframe_resume_natively(&child->context, &child->state);
}

static long clone_child(struct thread *self, struct child *child)
{
	/* Nobody is to count on a kick, since vfork may take any time. */
	kthread_enter_kernel(kthread_self(), self->call, self->context.args, false);
	sigbits mask = sys_sigmask(SIG_SETMASK, ALL_SIGNALS);

	signal_note_parent(self);
	descriptors_all_shared();
	long pid = arch_clone(self->call, self->context.args, start_child, child,
			      child->stack + CHILD_STACK_BYTES);

	kthread_leave_kernel(kthread_self());
	descriptors_all_shared(); /* again, for those made meanwhile */
	sys_sigmask(SIG_SETMASK, mask);
	if (pid > 0)
		signal_note_child(self, (pid_t)pid);
	return pid;
}

static long start_process(struct thread *self, const struct clone_request *request,
			  struct child *child)
{
	memcpy(&child->context, &self->context, sizeof(child->context));
	context_start_child(&child->context, request->sp);
	child->state = signal_frame_state(self);
	child->gs_base = bases_own_gs(&self->context);
	child->resting_rseq = libc_rseq_resting(self);
	child->flags = request->flags;
	if ((request->flags & (CLONE_VM | CLONE_VFORK)) == CLONE_VM)
		child->state.altstack = (stack_t){ .ss_flags = SS_DISABLE };
	return clone_child(self, child);
}

/* The child unmaps all of the runtime's other memory while it stands on this. */
static long start_copy(struct thread *self, const struct clone_request *request)
{
	static TABLE struct child copy;
	struct copying copying = { 0 };

	copying_begin(&copying, request->flags & CLONE_VFORK);
	copy.made = copying.made;
	long pid = start_process(self, request, &copy);

	copying_end(&copying);
	return pid;
}

static void add_companion(struct child *child)
{
	lock(&companions.lock);
	list_append(&companions.list, &child->link);
	unlock(&companions.lock);
}

/* Goes round the list, and stops after a few that are alive. */
static void free_ended_companions(void)
{
	for (int alive = 0; alive < 2;) {
		lock(&companions.lock);
		struct child *child = LIST_ENTRY(companions.list.first, struct child, link);

		if (child)
			list_remove(&companions.list, &child->link);
		unlock(&companions.lock);
		if (!child)
			return;
		if (sys(SYS_kill, child->pid, 0) == -ESRCH) {
			escort_end(child->escort);
			pages_unmap_lasting(child, sizeof(*child));
		} else {
			add_companion(child);
			alive++;
		}
	}
}

enum company process_company(void)
{
	enum company company = COMPANY_NONE;

	free_ended_companions();
	lock(&companions.lock);
	LIST_FOR_EACH(child, &companions.list, struct child, link) {
		enum company own = !LOAD(&child->is_native, acquire) ? COMPANY_STARTING :
				   child->flags & CLONE_SIGHAND	     ? COMPANY_SHARER :
								       COMPANY_NATIVE;

		company = MAX(company, own);
	}
	unlock(&companions.lock);
	/* Last, since one that has been found to be gone may have left children. */
	return LOAD(&sharers_have_children, seq_cst) ? MAX(company, COMPANY_SHARER) : company;
}

/* Mapping one for each command would interrupt every CPU that runs the process. */
static PER_ACTIVATION struct child *_Atomic unused_children[8];

static struct child *take_child(void)
{
	struct child *child = NULL;

	for (size_t i = 0; !child && i < ARRAY_SIZE(unused_children); i++)
		child = EXCHANGE(&unused_children[i], NULL, acquire);
	return child ? child : pages_map(sizeof(*child));
}

static void give_child(struct child *child)
{
	for (size_t i = 0; child && i < ARRAY_SIZE(unused_children); i++)
		child = EXCHANGE(&unused_children[i], child, acq_rel);
	if (child)
		pages_unmap(child, sizeof(*child));
}

static long start_sharer(struct thread *self, const struct clone_request *request)
{
	free_ended_companions();
	if (request->flags & CLONE_SIGHAND)
		signal_sharing_prepare(sharer_intercept);
	bool waits = request->flags & CLONE_VFORK;
	struct child *child = waits ? take_child() : pages_map_lasting(sizeof(*child));

	if (!child)
		return -ENOMEM;
	child->record = sharer_under(request->flags & CLONE_SIGHAND ? seccomp_filter() : NULL);
	child->escort = escort_begin(self, request->flags);
	taking_begin(self, request->flags & CLONE_PIDFD ? TAKES_FIRST : TAKES_NONE);
	long pid = start_process(self, request, child);

	taking_end(self);
	child->pid = (pid_t)pid;
	if (pid > 0 && !waits) {
		add_companion(child);
		return pid;
	}
	escort_end(child->escort);
	if (waits)
		give_child(child);
	else
		pages_unmap_lasting(child, sizeof(*child));
	return pid;
}

static void settle_again(void)
{
	if (carrier_self())
		supply_settle_at(carrier_self());
}

/* The child learns where a probed function returns to from the kernel thread that makes it. */
static bool must_fork_in_place(struct thread *self, const struct clone_request *request)
{
	if (request->flags & CLONE_VM || thread_has_kthread(self))
		return false;
	probes_look();
	return probes_may_await(&self->context);
}

static long fork_in_place(struct thread *self, const struct clone_request *request)
{
	kthread_self()->has_forked = true;
	supply_unpin();
	kthread_set_name(self->name);
	long result = start_copy(self, request);

	settle_again();
	return result;
}

long call_fork(struct thread *self)
{
	struct clone_request request;
	long result = clone_parse(&self->context, self->call, &request, user_copy);
	bool in_place = !result && must_fork_in_place(self, &request);

	if (result || (!in_place && (result = lease_pin(self, COUNT_PROMOTED_PROCESS))))
		return result;
	if (request.flags & CLONE_FILES)
		shared_table_note_process();
	if (in_place)
		return fork_in_place(self, &request);
	STORE(&kthread_self()->tenant.is_parent, true, relaxed);
	result = request.flags & CLONE_VM ? start_sharer(self, &request) :
					    start_copy(self, &request);
	lease_unpin();
	return result;
}

long call_execve(struct thread *self)
{
	if (!thread_promote(self, COUNT_PROMOTED_PROCESS))
		return signal_execute(self);
	/* Linux needs no new task for it, so at a limit the carrier's other threads must wait. */
	supply_unpin();
	long result = signal_execute(self);

	settle_again();
	return result;
}

long call_exit_group(struct thread *self)
{
	if (options.stats)
		stats_print();
	trace_exit(self);
	return sys(SYS_exit_group, ARG(self, 0));
}

/* The kernel drops an ignored SIGCHLD as it is sent, and wakes no keeper, only if the parent's
 * kernel thread accepts it. */
static long wait_for_child(struct thread *self)
{
	if (!LOAD(&kthread_self()->tenant.is_parent, relaxed) || !thread_waits_unaided(self) ||
	    !(SIGBIT(SIGCHLD) & signals_ignored() & ~signal_mask(self)))
		return call_on_pool(self);
	sigbits mask = sys_sigmask(SIG_UNBLOCK, SIGBIT(SIGCHLD));
	long result = call_on_pool(self);

	sys_sigmask(SIG_SETMASK, mask);
	return result;
}

long call_wait(struct thread *self)
{
	bool waits = !(ARG(self, self->call == SYS_wait4 ? 2 : 3) & WNOHANG);
	long result = waits ? wait_for_child(self) : call_directly(self);

	if (result > 0 || (!result && self->call == SYS_waitid))
		lease_note_reaping();
	free_ended_companions();
	return result;
}
