/* signal_kick.c - keeps the runtime's pokes apart from the program's own use of that signal. */
#include "syscall/signal/signals.h"

/* Past RLIMIT_SIGPENDING the kernel drops a poke's details. */
static bool is_blank(const siginfo_t *info)
{
	return info->si_code == SI_USER && !info->si_pid && !info->si_uid;
}

bool poke_is_own(struct kthread *self, const siginfo_t *info)
{
	uint32_t sent = LOAD(&self->pokes.sent, seq_cst);
	uint32_t expected = LOAD(&self->pokes.begun, seq_cst) - self->pokes.settled;
	bool own =
		is_blank(info) ? expected : info->si_code == SI_TKILL && info->si_pid == process_id;
	sigbits pending = 0;

	/* Pokes merge. The signal is blocked in its handler, so any that came later is pending. */
	if (own && expected == 1)
		self->pokes.settled++;
	else if (expected && (int32_t)(sent - self->pokes.settled) > 0 &&
		 !sys(SYS_rt_sigpending, &pending, sizeof(pending)) &&
		 !(pending & SIGBIT(POKE_SIGNAL)))
		self->pokes.settled = sent;
	return own;
}

static void await_senders(struct kthread *self)
{
	unsigned attempts = 0;

	while (LOAD(&self->pokes.sent, seq_cst) != LOAD(&self->pokes.begun, seq_cst))
		backoff(&attempts);
}

/* A sender counts itself and then reads the flag; this does the reverse. */
void pokes_defer(void)
{
	struct kthread *self = kthread_self();

	STORE(&self->pokes.deferring, true, seq_cst);
	await_senders(self);
	if (LOAD(&self->pokes.sent, relaxed) != self->pokes.settled)
		sys(SYS_gettid); /* a poke that is pending arrives on the way back */
}

void pokes_resume(void)
{
	struct kthread *self = kthread_self();

	STORE(&self->pokes.deferring, false, seq_cst);
	await_senders(self);
	if (EXCHANGE(&self->pokes.deferred, false, seq_cst))
		kthread_poke(self);
}
