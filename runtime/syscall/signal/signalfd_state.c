/* signalfd_state.c - which signals a signalfd may want, and the threads that wait for one.
 * syscall/file/signalfd.h has the calls. */
#include "base/text.h"
#include "sched/wait.h"
#include "syscall/signal/signals.h"

PER_ACTIVATION _Atomic sigbits signalfd_signals;
PER_ACTIVATION_BUSY _Atomic uint32_t signalfd_edges;

void signalfd_note_mask(sigbits set)
{
	FETCH(or, &signalfd_signals, set & ~UNBLOCKABLE_SIGNALS, seq_cst);
}

static void read_mask(const char *line, void *mask)
{
	const char *digits = text_after(line, "sigmask:\t");

	if (digits)
		text_number(&digits, 16, mask);
}

sigbits signalfd_shown_mask(const char *folder, int fd)
{
	char path[64];
	sigbits mask = 0;

	text_format(path, sizeof(path), "%s/fdinfo/%d", folder, fd);
	text_read_lines(path, read_mask, &mask);
	return mask;
}

void signalfd_import(int fd)
{
	char text[48], target[48] = "";

	text_format(text, sizeof(text), "/proc/self/fd/%d", fd);
	sys_readlink(text, target, sizeof(target) - 1);
	if (text_after(target, "anon_inode:[signalfd]"))
		signalfd_note_mask(signalfd_shown_mask("/proc/self", fd));
}

bool signalfd_note_news(struct thread *t, sigbits bit)
{
	uint8_t waiting = WATCH_WAITING;

	/* A reader sets its state and then looks at its signals; a sender does the reverse. */
	return bit & LOAD(&signalfd_signals, relaxed) &&
	       CAS(&t->signals.watch, &waiting, WATCH_NEWS);
}

void signalfd_announce(struct thread *t, sigbits bit)
{
	if (signalfd_note_news(t, bit))
		thread_alert(t, ATTENTION_SIGNAL);
}

static bool announce_to_reader(struct thread *t, void *bits)
{
	signalfd_announce(t, *(sigbits *)bits);
	return false;
}

void signalfd_announce_to_all(sigbits set)
{
	if (set & LOAD(&signalfd_signals, relaxed))
		thread_search(announce_to_reader, &set);
}

bool signalfd_has_news(struct thread *self)
{
	if (LOAD(&self->signals.watch, seq_cst) != WATCH_NEWS)
		return false;
	thread_flag(self, ATTENTION_SIGNAL); /* an interruption lasts, as a claimed signal does */
	return true;
}
