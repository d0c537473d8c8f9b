#include "preload/activate.h"

#include <sys/prctl.h>

#include "arch/compat/compat.h"
#include "arch/patch/code.h"
#include "arch/probes.h"
#include "arch/vectors.h"
#include "base/text.h"
#include "io/batch.h"
#include "io/poller.h"
#include "io/ring.h"
#include "numa/topology.h"
#include "preload/early_filter.h"
#include "preload/obstacle.h"
#include "preload/rseq_users.h"
#include "preload/unit_filter.h"
#include "sched/cputime.h"
#include "sched/kernel/class.h"
#include "sched/kernel/ids.h"
#include "sched/kernel/keeper.h"
#include "sched/kernel/limits.h"
#include "sched/kernel/monitor.h"
#include "sched/kernel/policy.h"
#include "sched/kernel/promote.h"
#include "sched/kernel/staff.h"
#include "sched/kernel/supply.h"
#include "syscall/file/fanotify.h"
#include "syscall/futex/futex.h"
#include "syscall/proc/proc.h"
#include "syscall/signal/signals.h"
#include "syscall/table.h"
#include "syscall/thread/calls.h"
#include "syscall/thread/clone.h"
#include "syscall/thread/last_thread.h"
#include "syscall/thread/libc_rseq.h"
#include "syscall/thread/rights.h"
#include "syscall/thread/seccomp.h"

enum { EXIT_CANNOT_RUN = 125 };

const char *decline_reason;
bool is_excluded;

bool has_declined(void)
{
	return decline_reason;
}

void stay_dormant(const char *reason, long error)
{
	char detail[32] = "";

	if (error)
		text_format(detail, sizeof(detail), " (errno %ld)", -error);
	say("%s: %s%s", options.require ? "cannot run virtual threads" : "using kernel threads",
	    reason, detail);
	if (options.require)
		sys(SYS_exit_group, EXIT_CANNOT_RUN);
	decline_reason = reason;
}

static long promote_for_unknown_call(struct thread *self)
{
	return thread_promote(self, COUNT_PROMOTED_SECURITY);
}

static long begin_promotion(struct context *caller)
{
	_Static_assert(CONTEXT_IS_FINAL == STEP_RETURN, "a private call returns a step");
	return thread_call_blocking(CONTAINER_OF(caller, struct thread, context),
				    promote_for_unknown_call);
}

static sigbits mask_of(struct context *context)
{
	return signal_mask(CONTAINER_OF(context, struct thread, context));
}

static long set_robust_list_32(struct context *context, uint32_t head)
{
	struct thread_extras *extras = thread_extras(CONTAINER_OF(context, struct thread, context));

	if (extras)
		extras->robust_list_32 = head;
	return extras ? 0 : -ENOMEM;
}

/* glibc has just set the action for one of its own signals, which shows its restorer. */
static void prepare_restorer(void)
{
	struct kernel_sigaction action = { 0 };

	sys_sigaction(SIGNAL_SET_IDS, NULL, &action);
	patch_restorer((uintptr_t)action.restorer);
}

static uintptr_t *gs_base_of(struct context *context)
{
	struct thread_extras *extras = thread_extras(CONTAINER_OF(context, struct thread, context));

	WEFT_CHECK(extras, "there is no memory for a thread's GS base");
	return &extras->gs_base;
}

static bool is_kthread(uintptr_t address)
{
	struct kthread *k = LOAD(&kthread_records, acquire);

	while (k && (uintptr_t)k != address)
		k = k->older;
	return k;
}

static void connect_layers(void)
{
	arch_hooks.gs_base_of = gs_base_of;
	arch_hooks.is_cpu = is_kthread;
	arch_hooks.promote = begin_promotion;
	arch_hooks.handle_32_bit_trap = compat_handle_trap;
	arch_hooks.mask_of = mask_of;
	arch_hooks.set_robust_list_32 = set_robust_list_32;
	arch_hooks.syscall = syscall_enter;
	arch_hooks.attention = sched_attend;
	sched_hooks = (struct sched_hooks){
		.poll = poller_poll,
		.prepare_holder = ring_prepare_holder,
		.flush = batch_flush,
		.await_own_thread = tenant_await,
		.place = policy_place,
		.pass_back = supply_pass_back,
		.end_class = class_end,
		.release_rights = rights_release,
		.tie = supply_tie,
		.await_tied = supply_await_tied,
		.untie = supply_untie,
		.settle_rseq = libc_rseq_settle,
		.interrupted = signal_claim,
		.deliver_signals = signals_deliver,
		.collect_signals = signal_relay_collect,
		.route_signals = signals_route,
		.nudge_keeper = keeper_nudge,
	};
}

static struct thread *import_main_thread(const struct context *caller,
					 const struct frame_state *state)
{
	bool adds;
	struct thread *t = thread_new(&adds);
	size_t size;

	if (!t)
		return NULL;
	memcpy(&t->context, caller, offsetof(struct context, rcx));
	t->context.entry = ENTRY_WIDE;
	t->context.tls = tls_read();
	t->place.home = nodes[0];
	t->run.resume = syscall_dispatch;
	sys(SYS_prctl, PR_GET_NAME, t->name);
	sys(SYS_get_robust_list, 0, &t->task.robust_list, &size);
	sys(SYS_prctl, PR_GET_TID_ADDRESS, &t->task.clear_id_at);
	STORE(&t->signals.mask, state->mask, relaxed);
	if (!(state->altstack.ss_flags & SS_DISABLE) && thread_extras(t))
		thread_extras(t)->altstack = state->altstack;
	cputime_import();
	STORE(&t->id, process_id, release);
	return t;
}

static long read_pending(void *set)
{
	return sys(SYS_rt_sigpending, set, sizeof(sigbits));
}

static void read_pending_line(const char *line, void *set)
{
	const char *digits = text_after(line, "SigPnd:\t");

	if (digits)
		text_number(&digits, 16, set);
}

static long read_leaders_pending(void *set)
{
	return text_read_lines("/proc/self/status", read_pending_line, set);
}

/* The keeper sees what is pending for the process. Only /proc can tell if a signal is so twice. */
static sigbits pending_for_leader(void)
{
	sigbits all = 0, shared = 0, own = 0;

	read_pending(&all);
	if (all)
		keeper_run(read_pending, &shared);
	if (all & shared)
		keeper_run(read_leaders_pending, &own);
	return own | (all & ~shared);
}

/* What is pending for this kernel thread alone would be out of every other one's sight. */
static void import_pending(void)
{
	const struct timespec now = { 0, 0 };
	siginfo_t full;

	for (sigbits own; (own = pending_for_leader()) &&
			  sys(SYS_rt_sigtimedwait, &own, &full, &now, sizeof(own)) > 0;) {
		struct signal_info info = signal_info_from(&full);

		lock(&main_thread->lock);
		signal_post_relayed_locked(main_thread, &info);
		unlock(&main_thread->lock);
	}
	thread_flag(main_thread, ATTENTION_SIGNAL);
}

/* That ends the use of rings just as it would after the first thread: it is no fault of the set-up.
 */
static bool has_filtered_itself(void)
{
	return seccomp_inherited && !obstacle_filter_at_start();
}

static long open_io(void)
{
	hidden_begin_setup();
	long result = poller_open();
	long refusal = result || options.io == IO_EPOLL ? 0 : ring_open();

	hidden_end_setup();
	if (refusal && options.io == IO_URING && options.require && !has_filtered_itself())
		stay_dormant("io_uring is refused", refusal);
	if (refusal && (options.verbose || options.io == IO_URING))
		say("io_uring is refused (errno %ld): using epoll", -refusal);
	return result;
}

static void undo(const struct frame_state *state)
{
	unsigned attempts = 0;

	staff_open(false);
	monitor_stop();
	keeper_stop();
	for (struct kthread *k = kthread_first(); k; k = k->next)
		while (k != kthread_self() && LOAD(&k->tid, acquire))
			backoff(&attempts);
	signal_actions_export(false);
	hidden_close_all();
	sys(SYS_sigaltstack, &state->altstack, NULL);
	process_become_dormant();
}

static void note_thread_clock(const char *line, void *found)
{
	enum { OF_THREAD = 4 };
	const char *digits = text_after(line, "ClockID: -");
	uint64_t negated;

	if (digits && text_number(&digits, 10, &negated) && -negated & OF_THREAD)
		*(bool *)found = true;
}

/* The kernel runs such a timer from before the first thread, on the leader's clock. */
static PER_ACTIVATION bool has_timer_on_thread_clock;

/* While the leader starts the others, so that it need not wait for each answer. */
static void prepare_on_keeper(void)
{
	text_read_lines("/proc/self/timers", note_thread_clock, &has_timer_on_thread_clock);
	ids_prepare();
}

static void run_leader(void *leader)
{
	/* The main thread may run here, and be killed by a seccomp filter. */
	sys(SYS_set_tid_address, &kthread_self()->tid);
	import_pending();
	proc_import();
	thread_save_vectors(main_thread);
	STORE((_Atomic uint32_t *)&arch_active, true, release);
	if (!libc_rseq_import(main_thread))
		thread_promote_by_id(NULL, process_id, COUNT_PROMOTED_AFFINITY);
	if (probes_may_await(&main_thread->context) || has_timer_on_thread_clock)
		thread_promote_by_id(NULL, process_id, COUNT_PROMOTED_TRACING);
	fanotify_import();
	policy_seat_main_thread();
	thread_make_runnable(main_thread, false);
	staff_open(true);
	keeper_nudge();
	STORE(&kthread_self()->kicks.queue, true, relaxed);
	sys_sigmask(SIG_SETMASK, ~OPEN_SIGNALS);
	supply_run_threads(leader);
}

/* Returns what failed. */
static const char *start(const struct context *caller, const struct frame_state *state, long *error)
{
	process_id = (pid_t)sys(SYS_getpid);
	STORE(&wakeful_tid, process_id, relaxed);
	kernel_state_import();
	connect_layers();
	clock_calibrate();
	vectors_init();
	probes_init();
	rseq_users_find();
	threads_init();
	limits_import();
	policy_apply();
	topology_init();
	nodes_init();
	prepare_restorer();
	code_prepare_for_threads();
	*error = -ENOMEM;
	signal_actions_import();
	if (!promote_adopt_leader() || !(main_thread = import_main_thread(caller, state)))
		return "there is no memory for the scheduler";
	shared_ranges_import();
	if ((*error = open_io()))
		return "the poller cannot be opened";
	if ((*error = keeper_start(prepare_on_keeper)) || (*error = staff_start()) ||
	    (*error = monitor_start()) || (*error = keeper_await_start()))
		return "kernel threads cannot be started";
	if (options.verbose)
		say("active in process %d: %u carriers, %s, policy %s", process_id,
		    topology.carrier_count, ring_is_open() ? "io_uring" : "epoll", policy_name());
	arch_move_to_stack(promote_leader()->cpu.stack, run_leader, promote_leader());
}

struct activation {
	const struct context *caller;
	struct frame_state state;
};

static long start_or_undo(void *data)
{
	const struct activation *activation = data;
	long error;
	const char *failure = start(activation->caller, &activation->state, &error);

	undo(&activation->state);
	stay_dormant(failure, error);
	return error;
}

/* No handler catches a fault yet; glibc's own arguments are sound. */
static int read_trusted(void *to, const void *from, size_t size)
{
	memcpy(to, from, size);
	return 0;
}

void activate_at_clone(struct context *caller)
{
	/* The caller's may be small. Only a process's one thread gets as far as using this. */
	static TABLE _Alignas(16) char stack[64 * KIB];
	struct activation activation = { .caller = caller };
	struct clone_request request;
	void *back;

	if (has_declined() || last_departure == DEPARTURE_FOR_GOOD ||
	    clone_parse(caller, caller->result, &request, read_trusted))
		return;
	if ((request.flags & (CLONE_VM | CLONE_VFORK | CLONE_THREAD)) == CLONE_VM)
		obstacle_note_sharing_child(request.flags);
	if (!(request.flags & CLONE_THREAD))
		return;
	if (early_filter_is_fatal()) { /* no fault of the set-up, so not for --require */
		early_filter_report();
		decline_reason = "the program's seccomp filter forbids calls that weft needs";
		return;
	}
	activation.state.mask = sys_sigmask(SIG_SETMASK, ALL_SIGNALS);

	const char *obstacle = unit_filter_obstacle() ?: obstacle_now();

	if (obstacle) {
		stay_dormant(obstacle, 0);
	} else {
		sys(SYS_sigaltstack, NULL, &activation.state.altstack);
		arch_call_on_stack(&back, stack + sizeof(stack), start_or_undo, &activation);
	}
	sys_sigmask(SIG_SETMASK, activation.state.mask);
}
