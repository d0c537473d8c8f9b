/* signals.h - signals, which are per virtual thread and so live in user space.
 *
 * A signal sent to a thread waits in that thread's queue. One sent to the process stays with the
 * kernel, blocked on every kernel thread, until the thread chosen for it dequeues it; so it counts
 * against the same limits, and a signalfd sees it. OPEN_SIGNALS cannot be blocked, and wait in
 * slots. */
#pragma once

#include "sched/thread.h"

#define STOP_SIGNALS (SIGBIT(SIGSTOP) | SIGBIT(SIGTSTP) | SIGBIT(SIGTTIN) | SIGBIT(SIGTTOU))
#define CORE_SIGNALS \
	(FAULT_SIGNALS | SIGBIT(SIGQUIT) | SIGBIT(SIGABRT) | SIGBIT(SIGXCPU) | SIGBIT(SIGXFSZ))
#define PROFILING_SIGNALS (SIGBIT(SIGPROF) | SIGBIT(SIGVTALRM))
#define UNBLOCKABLE_SIGNALS (SIGBIT(SIGKILL) | SIGBIT(SIGSTOP))

/* glibc's own: the first cancels a thread, the second makes it repeat a set*id call. */
enum { SIGNAL_CANCEL = 32, SIGNAL_SET_IDS = 33, FIRST_REAL_TIME_SIGNAL = 32 };

_Static_assert(QUEUED_KICK_SIGNAL == SIGNAL_SET_IDS, "no program has a use for it");

#define REAL_TIME_SIGNALS (~(SIGBIT(FIRST_REAL_TIME_SIGNAL) - 1))
#define LIBC_SIGNALS (SIGBIT(SIGNAL_CANCEL) | SIGBIT(SIGNAL_SET_IDS))

enum signal_source { FROM_NOWHERE, FROM_THREAD, FROM_RELAY, FROM_PROCESS };
enum disposition { DISPOSITION_HANDLE, DISPOSITION_IGNORE, DISPOSITION_STOP, DISPOSITION_DIE };

/* signal_actions.c */
extern LOCK(signal_actions) signal_actions_lock;
/* Reads the kernel's actions, and takes over those that need it. */
void signal_actions_import(void);
/* Gives the kernel the program's own actions, or only those that ignore. Takes no lock. */
void signal_actions_export(bool only_ignored);
/* For a table that stays shared: a signal for kicks is caught only if the program handles it. */
void signal_actions_end_kicks(void);
/* Makes the kernel ignore what the program does, even what the runtime needs; or undoes that. */
void signal_actions_expose_ignored_locked(bool exposed);
/* Does the kernel catch a signal that the program ignores? */
bool signal_actions_hide_ignored(void);
enum disposition signal_disposition(int signal);
/* A child made with CLONE_SIGHAND whose calls do not trap sets actions in the kernel, unseen until
 * they are adopted. */
void signal_actions_note_sharer(void);
void signal_actions_adopt(void);
/* Checks the arguments of rt_sigaction, and reads the new action if there is one. */
long signal_action_read(const long args[6], struct kernel_sigaction *action,
			int (*read)(void *to, const void *from, size_t size));
/* Returns the old action. `action` may be NULL. */
struct kernel_sigaction signal_action_exchange_locked(int signal, struct kernel_sigaction *action,
						      bool is_32_bit);
sigbits signals_handled(void);
sigbits signals_ignored(void);
/* The action for one delivery. */
struct kernel_sigaction signal_action_use(int signal);

/* signal_sharing.c */
/* The flags of arch/bystander.h. The last two are for a step over a probe's call. */
enum {
	SHARER_IS_TRAPPED = 1,
	SHARER_BLOCKS_SIGSYS = 2,
	SHARER_HAS_SIGSYS = 4,
	SHARER_STEPS = 8,
	SHARER_BLOCKS_SIGTRAP = 16,
};

/* The runtime is dormant, but its handler still stands in the table of actions. */
extern _Atomic bool signal_sharing_has_heir;
/* Before a child is made with CLONE_SIGHAND. The hook is true for a signal that was its own. */
void signal_sharing_prepare(bool (*hook)(siginfo_t *info, ucontext_t *frame));
/* The rest are for such a child, with signals blocked. This returns the mask for it to start with.
 */
sigbits signal_sharing_begin(sigbits mask);
/* Returns the mask that the kernel is to have for the program's. */
sigbits signal_sharing_hide(sigbits mask);
/* Turns syscall dispatch on or off, and leaves the flags alone. */
long signal_sharing_trap(bool on);
bool signal_sharing_is_trapped(void);
/* Around user_copy(), and in its place. */
void signal_sharing_allow_faults(bool allows);
int signal_sharing_copy(void *to, const void *from, size_t size);
void signal_sharing_deliver(siginfo_t *info, ucontext_t *interrupted);
void signal_sharing_die(int signal);
void signal_catch_in_sharer(siginfo_t *info, ucontext_t *interrupted);

/* signal_catch.c: the handler that the kernel calls. */
void signal_catch(int signal, siginfo_t *info, void *interrupted);
/* In the handler, for the thread that it has interrupted. */
void signal_alert_interrupted(struct thread *t);

/* signal_queue.c */
/* The thread must be locked. Follow with signal_announce(), after unlocking it. */
long signal_post_locked(struct thread *t, const struct signal_info *info);
/* For one that the kernel has accepted already, and that no limit may drop. */
long signal_post_relayed_locked(struct thread *t, const struct signal_info *info);
/* Those to leave with the kernel, which can refuse more, until the thread has taken all that it
 * holds. The keeper is nudged then. Takes no lock. */
sigbits signals_in_excess(struct thread *t);
void signal_announce(struct thread *t, int signal);
enum signal_source signal_take_own(struct thread *self, sigbits set, struct signal_info *info);
/* Undoes signal_take_own(): the signal is the next to be taken. */
void signal_put_back(struct thread *self, const struct signal_info *info, bool is_relayed);
/* The pending signals that the kernel does not know of. */
sigbits signals_held(struct thread *self);
/* Shows each of those in `set`, in order, and leaves them pending. */
void signals_visit_held(struct thread *self, sigbits set,
			void (*visit)(const struct signal_info *, void *), void *data);
/* SIGCONT and the signals that stop cancel each other when they are sent. */
void signals_cancel_opposites(int signal);
/* Like signal_post_locked(), but false if the signal is dropped. `queued`, which must never be
 * freed, shows it while it waits. */
bool signal_post_for_timer_locked(struct thread *t, const struct signal_info *info,
				  struct signal_info *_Atomic *queued);
/* The thread must be locked. Its queued signal from this timer, or NULL. */
struct signal_info *signal_of_timer_locked(struct thread *t, int timer,
					   struct signal_info *_Atomic *queued);
void signal_remove_locked(struct thread *t, struct signal_info *queued);
sigbits signals_pending(struct thread *self);
void signals_discard(int signal);
void signals_thread_exits(struct thread *self);

/* signal_routing.c */
/* Keeps a signal for the process that the kernel has delivered; false if its slot is full. Safe in
 * a signal handler, as are the next three. */
bool signal_keep_for_process(const struct signal_info *info);
bool signal_take_from_kernel(int signal, struct signal_info *info);
/* A timer on the process's CPU time sends this signal. */
void signal_note_cpu_timer(int signal);
void signal_note_sampled(struct thread *t);
/* Dequeues a signal in `set`: the thread's own first, then the process's. */
bool signal_take(struct thread *self, sigbits set, struct signal_info *info);
bool signal_take_from_slot(int signal, struct signal_info *info);
sigbits signals_in_slots(void);
void signals_visit_slots(sigbits set, void (*visit)(const struct signal_info *, void *),
			 void *data);
/* The thread has begun to accept these. Call it after the change to its mask. */
void signals_note_accepted(struct thread *t, sigbits set);
/* Those that go to the main thread whenever it accepts them, and need nothing else of a router. */
sigbits signals_left_to_main(void);
/* Finds out what is pending for the process, and alerts a thread that will take it. */
bool signals_route(void);
/* Likewise, but only if something was pending when last looked at. */
void signals_reroute(void);
/* Those of the process, and of the calling kernel thread. */
sigbits signals_of_process(void);
void signal_set_mask(struct thread *self, sigbits mask);

/* signal_ignored.c */
/* Empties the queues of the process and of the calling kernel thread, for as long as `taker` does
 * not block the signal. Hold no lock. */
void signal_drop_if_ignored(struct thread *taker, int signal);
/* After a thread has blocked these: none that is sent from here on is dropped in its name. */
void signals_await_drop(sigbits blocked);
/* Linux drops an ignored signal as it is sent, unless it is blocked. Here it waits for a router, so
 * call this before a change or a look that would let it be seen. Hold no lock. */
void signals_drop_ignored(struct thread *self, sigbits set);
/* Likewise, before a thread blocks them. */
void signals_drop_before_blocking(struct thread *self, sigbits set);
/* Before the main thread unblocks them. Linux has kept these, so they count as delivered. */
void signals_drop_before_unblocking(sigbits set);

/* signal_delivery.c: the scheduler's hooks, and the state that a frame carries. */
bool signal_claim(struct thread *self);
void signals_deliver(struct thread *self);
struct frame_state signal_frame_state(struct thread *self);
long signal_set_altstack(struct thread *self, const stack_t *stack);
/* For the calling thread, which must go back to the program next: a fault that the CPU has not
 * raised, and the SIGSYS for a call that is refused. */
void signal_raise_fault(struct thread *self, const siginfo_t *info);
void signal_trap_call(struct thread *self, int code, int data);
/* Ends the process with a signal that leaves no core. Returns if that is no longer its action. */
void signal_end_process(int signal);
/* For the handler of SIGTRAP. It does not return if a fatal fault has failed to happen again. */
void signal_finish_dying(struct kthread *self, ucontext_t *interrupted);

/* signal_fatal.c */
/* Might a fatal signal have been sent, without the kernel ending the process there and then? */
bool fatal_signals_may_lag(void);
/* Lets the kernel carry out the default action of a pending signal, on the calling kernel thread.
 */
void fatal_signal_let_in(int signal);
/* After a look that found none: another kernel thread may have taken one, and be about to act. */
void fatal_signals_await_action(void);
void fatal_signals_import(void);
/* Call it before a signal stops being fatal, and after it has become so. */
void fatal_signal_set(int signal, bool fatal);
/* Has the kernel stopped handing it to the keeper, until it is made fatal again? */
bool fatal_signal_is_harmless(int signal);
/* These four follow a change to a thread's mask, or to what it awaits. */
void fatal_signals_accepted(sigbits set);
void fatal_signals_refused(struct thread *self, sigbits closed);
void fatal_signals_awaited(struct thread *self, sigbits set);
void fatal_signals_await_over(struct thread *self, sigbits set);
/* On the keeper. Returns when to call it again. */
int64_t fatal_signals_review(void);
/* Is this glibc, blocking all signals for a moment inside a call such as pthread_create? A fatal
 * signal may as well have come just before. */
bool mask_is_brief(const void *address, sigbits mask);

/* signal_exec.c */
/* Makes the thread's execve or execveat call, on the kernel thread that runs it. */
long signal_execute(struct thread *self);
/* For the handler of kicks: waits while another thread's call needs this kernel thread halted. */
void signal_exec_wait_out(struct kthread *self);

/* signal_parent.c */
/* Before and after a thread makes a child, which may end before the second. */
void signal_note_parent(struct thread *self);
void signal_note_child(struct thread *self, pid_t child);
/* The thread that a pending SIGCHLD is likely to be meant for, or NULL. */
struct thread *signal_find_parent(void);

/* signal_kick.c */
/* For the handler, once for each delivery of the kick signal. */
bool kick_is_own(struct kthread *self, const siginfo_t *info);
/* From a fiber, after its kicks have begun to queue: waits until no earlier one can swallow a
 * SIGURG. */
void kicks_await_last_urgent(struct thread *self, struct kthread *k);
/* Between these two no kick is pending on the calling kernel thread, which must not park. */
void kicks_defer(void);
void kicks_resume(void);
/* Before a filter for all threads, which sys_may() knows already. Waits until no kernel thread is
 * between an earlier check and its call. The handler makes the second call at each kick. */
void kicks_await_checked_calls(void);
void kicks_note_place(struct kthread *self, ucontext_t *interrupted);
/* For one that waits for such a filter, and may be unable to make any call meanwhile. */
void kicks_pass_safe_place(void);
/* On the keeper. Returns when to call it again. */
int64_t kicks_review(void);
/* For pool_shield. */
void kicks_shield_call(struct thread *caller, bool is_up);

/* signal_calls.c: for calls that wait under another mask. A NULL mask changes nothing. */
long signal_swap_mask(struct thread *self, const sigbits *mask, size_t size);
void signal_restore_mask(struct thread *self);
long signal_send(pid_t thread, const struct signal_info *info);
void signal_send_relayed(pid_t thread, const struct signal_info *info);
/* From a fiber, after wait_begin(): takes a signal in `set`, or returns what has ended the wait. */
long signal_await(struct thread *self, sigbits set, struct signal_info *info, bool ends_at_stop);

/* From a fiber: makes a call in the kernel under the mask in the given argument. */
long call_under_mask(struct thread *self, const sigbits *mask, size_t size, const long args[6]);

/* timed_calls.c */
struct pool_call;

enum { CALL_OVERDUE = -ETIMEDOUT - 4096 };

/* Goes on with a call whose timeout is its socket's, and so cannot be shortened. The keeper ends it
 * at the deadline, with CALL_OVERDUE. `*began` is when it was last made; stops.h gives `stops`. */
long timed_call_resume(struct thread *self, struct pool_call *call, uint32_t stops,
		       int64_t deadline, int64_t *began);
/* From a fiber: semop, semtimedop, io_getevents or io_pgetevents. */
long timed_call_make(struct thread *self, const long given[6]);
/* On the keeper. Returns when to call it again. */
int64_t timed_calls_review(void);

/* signalfd_state.c */
/* For thread_signals.watch. News interrupts the thread's call; timed_calls.c uses that too. */
enum { WATCH_NONE, WATCH_WAITING, WATCH_NEWS };
/* The signals that any signalfd was ever asked for. */
extern _Atomic sigbits signalfd_signals;
/* Counts what would make an edge-triggered epoll report a signalfd again. */
extern _Atomic uint32_t signalfd_edges;
void signalfd_note_mask(sigbits set);
/* As a task's folder in /proc shows it, or 0. Uses a descriptor while it runs. */
sigbits signalfd_shown_mask(const char *folder, int fd);
/* For a descriptor that was open before activation, and may be a signalfd. */
void signalfd_import(int fd);
/* True if the thread must be alerted for this signal. Safe in a signal handler. */
bool signalfd_note_news(struct thread *t, sigbits bit);
/* Tells a thread that waits for descriptors that a signalfd may have this signal for it. */
void signalfd_announce(struct thread *t, sigbits bit);
void signalfd_announce_to_all(sigbits set);
/* Must the thread's wait end, so that it asks its signalfds again? */
bool signalfd_has_news(struct thread *self);

/* signal_order.c */
/* Set for good once a file has an owner to signal: any call may then raise a signal. */
extern _Atomic bool files_may_signal;
void signal_files_import(void);
/* The thread's call has failed with EPIPE. */
void signal_note_broken_pipe(struct thread *self);
/* The thread's call has failed with EFBIG. Returns its result. */
long signal_note_large_file(struct thread *self);
/* Ends a call that may have waited, or whose result may be input from another process. */
void signals_precede_result(struct thread *self);
/* Ends a sleep, a yield or a futex wait, after which the thread may look at what another process
 * has done meanwhile. Returns 0. */
long signals_precede_wake(struct thread *self);

/* The files of timers.h */
/* For the signal handler. False if this is not the expiry of a timer that signals a thread. */
bool timer_note_expiry(const siginfo_t *info, ucontext_t *interrupted);
void timers_forward(void);
/* Has any timer a record? */
bool timers_in_use(void);
/* Is there one whose expiry comes as a signal for the keeper? */
bool timers_kick_keeper(void);
/* These two are for becoming dormant again. The first needs the keeper, and is false if it cannot
 * be done. The second follows when no other kernel thread is left, and signals are blocked. */
bool timers_stop_for_departure(void);
void timers_hand_over(void);
/* Completes the count of overruns in a signal that has been taken. */
void timer_note_delivery(struct signal_info *info, bool for_process);
/* A periodic timer counts a signal that is thrown away as an overrun. */
void timer_note_ignored(const struct signal_info *info);
/* After pending signals of this number were thrown away. */
void timers_note_discard(int signal);
/* Before a seccomp filter, which may forbid the call that starts a resting timer again. */
void timers_forbid_rest(void);
/* For ATTENTION_CPU_TIMER. */
void cpu_timers_attend(struct thread *self);
/* After its id is released. */
void cpu_timers_thread_exits(struct thread *self);
/* On the keeper. Returns when to call it again. */
int64_t cpu_timers_review(void);

/* signal_relay.c: signals that the kernel holds for a promoted kernel thread. */
/* On the keeper: those that are pending for `k` alone, or ALL_SIGNALS without /proc. */
sigbits signals_of_kthread(struct kthread *k);
/* Returns true if it is to be called again, even if no signal comes meanwhile. */
bool signal_relay_look(bool signalled);
/* These four are safe in the signal handler. */
void signal_relay_collect(struct kthread *self);
bool signal_is_for_carrier(struct kthread *self, const siginfo_t *info);
/* Takes a real-time signal of the calling kernel thread's own. Begin with `*is_marked` false, and
 * repeat until it fails. */
bool signal_take_from_carrier(int signal, struct signal_info *info, bool *is_marked);
/* Keeps a signal for a promoted thread. False on any other kernel thread. */
bool signal_relay_note(struct kthread *self, const struct signal_info *info);
/* Afterwards the threads have all that has been noted. */
void signal_relay_forward(void);
/* Around a look at the thread's own signals and then at the kernel's, without a switch. One that
 * the handler took out meanwhile would be overtaken. The first returns what the second needs. */
sigbits signal_relay_pause(sigbits set);
void signal_relay_resume(sigbits paused_before);
/* Call it before and after the carrier has signals of its own making pending in the kernel. */
void signal_relay_mark_staging(void);

/* Ends a call after which the program knows that a signal has been sent, such as a child's death or
 * a stopped timer's. The keeper may not have heard yet, but the handler must run first. */
static inline long signals_catch_up(long result)
{
	if (signals_handled() & ~LIBC_SIGNALS || fatal_signals_may_lag())
		signals_route();
	return result;
}

/* The kernel hands an open signal to some kernel thread, and no look would find it. */
static inline sigbits signals_kept_in_order(void)
{
	return signals_handled() & ~(LIBC_SIGNALS | OPEN_SIGNALS);
}

/* After one of these signals has become pending. */
static inline void signalfd_note_edge(sigbits set)
{
	if (unlikely(LOAD(&signalfd_signals, relaxed) & set))
		FETCH(add, &signalfd_edges, 1, seq_cst);
}

static inline bool signalfd_sees_kicks(void)
{
	return unlikely(LOAD(&signalfd_signals, relaxed) & KICK_SIGNALS);
}

/* A perf event's trap comes at any time, unlike a fault. */
static inline bool signal_is_perf_trap(const siginfo_t *info)
{
	enum { CODE_PERF_TRAP = 6 };

	return info->si_signo == SIGTRAP && info->si_code == CODE_PERF_TRAP;
}

static inline bool action_has_handler(const struct kernel_sigaction *action)
{
	return action->handler != SIG_DFL && action->handler != SIG_IGN;
}

/* Linux restores the mask from here when the handler returns. */
static inline sigbits *mask_in(ucontext_t *frame)
{
	return (sigbits *)&frame->uc_sigmask;
}

/* Turns the set of an rt_sigprocmask into the new mask. False if `how` is invalid. */
static inline bool mask_change(int how, sigbits old, sigbits *set)
{
	*set = how == SIG_BLOCK ? old | *set : how == SIG_UNBLOCK ? old & ~*set : *set;
	return (unsigned)how <= SIG_SETMASK;
}

static inline sigbits signal_mask(struct thread *t)
{
	return LOAD(&t->signals.mask, relaxed);
}

static inline bool thread_accepts(struct thread *t, sigbits bit)
{
	return (~LOAD(&t->signals.mask, seq_cst) | LOAD(&t->signals.awaited, seq_cst)) & bit;
}

static inline bool signal_is_claimed(struct thread *self)
{
	struct thread_extras *extras = LOAD(&self->extras, relaxed);

	return extras && extras->claimed.signal;
}

static inline int lowest_signal(sigbits set)
{
	return __builtin_ctzl(set) + 1;
}

static inline struct signal_info signal_info_from(const siginfo_t *full)
{
	struct signal_info info;

	memcpy(&info, full, sizeof(info));
	return info;
}

static inline siginfo_t signal_info_expand(const struct signal_info *info)
{
	siginfo_t full = { 0 };

	memcpy(&full, info, sizeof(*info));
	return full;
}

/* At RLIMIT_SIGPENDING a real-time signal that seems to be from kill() loses its details. */
static inline bool signal_is_blank(const struct signal_info *info)
{
	return info->code == SI_USER && !info->error && !signal_info_expand(info).si_pid;
}

/* As if this process had sent it. */
static inline struct signal_info signal_info_own(int signal, int code)
{
	siginfo_t full = { .si_signo = signal, .si_code = code };

	if (code != SI_KERNEL) {
		full.si_pid = process_id;
		full.si_uid = sys(SYS_getuid);
	}
	return signal_info_from(&full);
}
