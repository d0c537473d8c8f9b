/* signal_relay.c - signals that the kernel sends to one promoted kernel thread: from
 * another process to the main thread, or from a file that the thread owns.
 *
 * The carrier's handler leaves a note of each, and a router posts it. OPEN_SIGNALS come to the
 * handler by themselves. The others stay blocked: the keeper sees them in /proc and has the carrier
 * dequeue them. Without /proc it has the carrier look, which costs a kick each time. */
#include <fcntl.h>

#include "base/memory.h"
#include "base/text.h"
#include "sched/kernel/ids.h"
#include "sched/kernel/keeper.h"
#include "sched/kernel/promote.h"
#include "sched/wait.h"
#include "syscall/signal/signals.h"

enum { NOTES = 64, PROBE_MARK = 0x77656674, GUARD_MARK = PROBE_MARK - 1 };
enum { NOTE_FREE, NOTE_IN_USE, NOTE_MAPPED };
/* In `relay_wanted`, besides a signal's number. */
enum { RELAY_LOOK = -1 };

/* Sending one of these has effects, so they cannot serve as marks. */
#define JOB_SIGNALS (STOP_SIGNALS | SIGBIT(SIGCONT))

struct note {
	_Atomic uint8_t state;
	pid_t thread;
	struct signal_info info;
	struct note *next;
};

static PER_ACTIVATION struct {
	LOCK(signal_relay) forwarding; /* keeps the notes in order */
	struct note *_Atomic newest;
	_Atomic unsigned unposted; /* also those that somebody is forwarding */
	_Atomic uint32_t asking;   /* the keeper has yet to forget the sound of its own kicks */
	_Atomic sigbits for_process;
	struct note notes[NOTES];
} relay;

static struct note *claim_note(void)
{
	for (struct note *note = relay.notes; note < relay.notes + NOTES; note++) {
		uint8_t free = NOTE_FREE;

		if (LOAD(&note->state, relaxed) == NOTE_FREE &&
		    CAS(&note->state, &free, NOTE_IN_USE))
			return note;
	}
	struct note *note = pages_map_lasting(sizeof(*note)); /* which takes no lock */

	if (note)
		STORE(&note->state, NOTE_MAPPED, relaxed);
	return note;
}

static void publish_note(struct note *note, struct kthread *self)
{
	note->thread = LOAD(&self->promotion.id, relaxed);
	FETCH(add, &relay.unposted, 1, seq_cst);
	note->next = LOAD(&relay.newest, relaxed);
	while (!CAS(&relay.newest, &note->next, note))
		continue;
}

bool signal_relay_note(struct kthread *self, const struct signal_info *info)
{
	struct note *note = kthread_has_own_signals(self) ? claim_note() : NULL;

	if (note) {
		note->info = *info;
		publish_note(note, self);
	}
	return note;
}

void signal_relay_forward(void)
{
	struct note *oldest = NULL, *next;

	if (likely(!LOAD(&relay.unposted, seq_cst)))
		return;
	lock_deferring_wakes(&relay.forwarding);
	for (struct note *note = EXCHANGE(&relay.newest, NULL, seq_cst); note; note = next) {
		next = note->next;
		note->next = oldest;
		oldest = note;
	}
	for (struct note *note = oldest; note; note = next) {
		next = note->next;
		signal_send_relayed(note->thread, &note->info);
		FETCH(sub, &relay.unposted, 1, seq_cst);
		if (LOAD(&note->state, relaxed) == NOTE_MAPPED)
			sys(SYS_munmap, note, sizeof(*note));
		else
			STORE(&note->state, NOTE_FREE, release);
	}
	unlock_and_wake(&relay.forwarding);
}

/* Only the kernel thread's own handler reads this. */
sigbits signal_relay_pause(sigbits set)
{
	return FETCH(or, &kthread_self()->promotion.relay_paused, set, seq_cst);
}

void signal_relay_resume(sigbits paused_before)
{
	STORE(&kthread_self()->promotion.relay_paused, paused_before, release);
}

static struct promotion *relay_of(struct kthread *k)
{
	struct promotion *p = kthread_has_own_signals(k) ? &k->promotion : NULL;

	return p && LOAD(&p->gets_signals, relaxed) && LOAD(&k->tid, relaxed) ? p : NULL;
}

bool signal_is_for_carrier(struct kthread *self, const siginfo_t *info)
{
	struct f_owner_ex owner = { 0 };
	int code = info->si_code;

	if (!kthread_has_own_signals(self))
		return false;
	if (code == SI_TKILL || signal_is_perf_trap(info))
		return true;
	if ((code == SI_SIGIO || (code >= POLL_IN && code <= POLL_HUP)) &&
	    info->si_signo != SIGCHLD && !sys(SYS_fcntl, info->si_fd, F_GETOWN_EX, &owner))
		return owner.type == F_OWNER_TID && owner.pid == LOAD(&self->tid, relaxed);
	/* The kernel offers the process's signals to the leader first, but for those of CPU timers.
	 * Once that has ended, only the code tells. */
	if ((code == SI_USER || code == SI_QUEUE) && !LOAD(&main_thread->id, relaxed))
		return false;
	return relay_of(self) && LOAD(&self->tid, relaxed) != process_id && code != SI_TIMER &&
	       !(code == SI_KERNEL && SIGBIT(info->si_signo) & PROFILING_SIGNALS);
}

static void read_pending(const char *line, void *pending)
{
	const char *digits = text_after(line, "SigPnd:\t");

	if (digits)
		text_number(&digits, 16, pending);
}

sigbits signals_of_kthread(struct kthread *k)
{
	sigbits pending = ALL_SIGNALS;
	char path[48];

	text_format(path, sizeof(path), "/proc/self/task/%d/status", LOAD(&k->tid, relaxed));
	text_read_lines(path, read_pending, &pending);
	return pending;
}

/* Returns true if the carrier has to look for itself. */
static bool look_at_carrier(struct kthread *k, struct promotion *p)
{
	/* Those that the carrier has staged in the kernel for a moment are not news. */
	unsigned stagings = LOAD(&p->stagings, seq_cst);
	sigbits pending = signals_of_kthread(k);

	if (pending == ALL_SIGNALS)
		return true;
	pending &= ~(OPEN_SIGNALS | UNBLOCKABLE_SIGNALS);
	pending &= ~signals_in_excess(thread_find(LOAD(&p->id, relaxed)));
	if (pending && (stagings % 2 || stagings != LOAD(&p->stagings, seq_cst))) {
		keeper_nudge(); /* for another look */
	} else if (pending) {
		STORE(&p->relay_wanted, lowest_signal(pending), release);
		kthread_kick(k);
	}
	return false;
}

/* A pending kick would swallow a signal of that number from outside, so a kernel thread is first
 * only rung, and kicked if it is busy with its thread and has not looked by the next time. A kick
 * is a signal too, and the keeper must not take it for a reason to ask again. So it forgets what it
 * has heard, and only then do the kernel threads look. */
bool signal_relay_look(bool signalled)
{
	sigbits for_process = 0;
	bool has_rung = false, kicks = false;

	for (struct kthread *k = kthread_first(); k; k = k->next)
		kicks |= relay_of(k) && LOAD(&relay_of(k)->relay_wanted, relaxed) == RELAY_LOOK;
	if (!signalled && !kicks)
		return false;
	/* All must look after the keeper has forgotten, so one that is late has all asked anew. */
	for (struct kthread *k = kthread_first(); k; k = k->next) {
		struct promotion *p = relay_of(k);
		int wanted = p ? LOAD(&p->relay_wanted, acquire) : 0;

		if (!p || wanted > 0 || (!wanted && !look_at_carrier(k, p)))
			continue;
		STORE(&relay.asking, true, seq_cst);
		STORE(&p->relay_wanted, RELAY_LOOK, seq_cst);
		if (kicks && LOAD(&k->current, relaxed)) {
			kthread_kick(k);
		} else {
			kthread_ring(k);
			has_rung = true;
		}
	}
	if (!LOAD(&relay.asking, relaxed))
		return false;
	keeper_forget_signals();
	sys(SYS_rt_sigpending, &for_process, sizeof(for_process));
	STORE(&relay.for_process, for_process, relaxed);
	STORE(&relay.asking, false, release);
	sys_futex_wake(&relay.asking);
	signals_route();
	return has_rung;
}

static bool send_mark(int signal, int mark, int code)
{
	const siginfo_t full = { .si_signo = signal, .si_errno = mark, .si_code = code };

	return !sys(SYS_rt_tgsigqueueinfo, process_id, LOAD(&kthread_self()->tid, relaxed), signal,
		    &full);
}

/* The kernel gives out a thread's own signals first, so a mark behind them keeps the process's out
 * of reach. At RLIMIT_SIGPENDING that is refused. A guard, which seems to be from kill(), is not,
 * but it merges with any that are there. So it only makes sure that the next is not the process's.
 */
bool signal_take_from_carrier(int signal, struct signal_info *info, bool *is_marked)
{
	do {
		if (!*is_marked && !(*is_marked = send_mark(signal, PROBE_MARK, SI_QUEUE)))
			send_mark(signal, GUARD_MARK, SI_USER);
		if (!signal_take_from_kernel(signal, info))
			return false;
	} while (info->error == GUARD_MARK);
	return info->error != PROBE_MARK && !signal_is_blank(info);
}

/* The thread may be about to read a signalfd in the kernel, where the next signal would come first.
 */
static void warn_reader(struct kthread *self, int signal)
{
	struct thread *t = LOAD(&self->current, relaxed);

	if (t && signalfd_note_news(t, SIGBIT(signal)))
		signal_alert_interrupted(t);
}

/* The kernel drops the mark if the signal is pending. */
static bool take_standard(int signal, struct signal_info *info)
{
	if (!(SIGBIT(signal) & JOB_SIGNALS))
		send_mark(signal, PROBE_MARK, SI_USER);
	return signal_take_from_kernel(signal, info) && info->error != PROBE_MARK;
}

static void collect_behind_mark(struct kthread *self, int signal)
{
	struct signal_info info;
	bool is_marked = false;

	if (SIGBIT(signal) & LOAD(&self->promotion.relay_paused, relaxed)) {
		keeper_nudge(); /* for another look */
		return;
	}
	while (signal < FIRST_REAL_TIME_SIGNAL ?
		       take_standard(signal, &info) :
		       signal_take_from_carrier(signal, &info, &is_marked)) {
		signal_relay_note(self, &info);
		warn_reader(self, signal);
		keeper_nudge();
		if (signal < FIRST_REAL_TIME_SIGNAL)
			break;
	}
}

static void look_for_own(struct kthread *self, struct promotion *p)
{
	struct thread *t = thread_find(LOAD(&p->id, relaxed));
	sigbits pending = 0;

	while (LOAD(&relay.asking, acquire))
		await_peer(&relay.asking, true, NULL);
	sys(SYS_rt_sigpending, &pending, sizeof(pending));
	pending &= ~(OPEN_SIGNALS | UNBLOCKABLE_SIGNALS | signals_in_excess(t));
	if (!t || !pending)
		return;
	if (LOAD(&p->stagings, relaxed) % 2) {
		keeper_nudge();
		return;
	}
	/* A mark brings about another look, so none is sent for what the process leaves pending. */
	sigbits accepted = (~signal_mask(t) | LOAD(&t->signals.awaited, relaxed)) & ~JOB_SIGNALS;

	for (pending &= accepted | ~LOAD(&relay.for_process, relaxed); pending;
	     pending &= pending - 1)
		collect_behind_mark(self, lowest_signal(pending));
}

void signal_relay_collect(struct kthread *self)
{
	struct promotion *p = relay_of(self);
	int wanted = p ? EXCHANGE(&p->relay_wanted, 0, acquire) : 0;

	if (wanted == RELAY_LOOK)
		look_for_own(self, p);
	else if (wanted && LOAD(&p->stagings, relaxed) % 2 == 0)
		collect_behind_mark(self, wanted);
	if (wanted > 0)
		keeper_nudge(); /* for a look at the next */
}

void signal_relay_mark_staging(void)
{
	/* On any kernel thread, since a lease may be promoted between the two marks. */
	FETCH(add, &kthread_self()->promotion.stagings, 1, seq_cst);
}
