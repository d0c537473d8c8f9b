/* signalfd_state.c - which signals a signalfd may want, and the threads that wait for one.
 * syscall/file/signalfd.c has the calls. */
#include "base/text.h"
#include "sched/wait.h"
#include "syscall/signal/signals.h"

PER_ACTIVATION _Atomic sigbits signalfd_signals;

void signalfd_note_mask(sigbits set)
{
	FETCH(or, &signalfd_signals, set & ~UNBLOCKABLE_SIGNALS, seq_cst);
}

static void import_mask(const char *line, void *unused __attribute__((unused)))
{
	const char *digits = text_after(line, "sigmask:\t");
	uint64_t asked;

	if (digits && text_number(&digits, 16, &asked))
		signalfd_note_mask(asked);
}

void signalfd_import(int fd)
{
	char text[48], target[48] = "";

	text_format(text, sizeof(text), "/proc/self/fd/%d", fd);
	sys_readlink(text, target, sizeof(target) - 1);
	if (!text_after(target, "anon_inode:[signalfd]"))
		return;
	text_format(text, sizeof(text), "/proc/self/fdinfo/%d", fd);
	text_read_lines(text, import_mask, NULL);
}

void signalfd_announce(struct thread *t, sigbits bit)
{
	uint8_t waiting = WATCH_WAITING;

	/* A reader sets its state and then looks at its signals; a sender does the reverse. */
	if (bit & LOAD(&signalfd_signals, relaxed) && CAS(&t->signals.watch, &waiting, WATCH_NEWS))
		thread_alert(t, ATTENTION_SIGNAL);
}

bool signalfd_has_news(struct thread *self)
{
	if (LOAD(&self->signals.watch, seq_cst) != WATCH_NEWS)
		return false;
	thread_flag(self, ATTENTION_SIGNAL); /* an interruption lasts, as a claimed signal does */
	return true;
}
