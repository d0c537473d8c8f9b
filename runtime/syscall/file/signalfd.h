/* signalfd.h - lets a signalfd see the signals that wait in user space.
 * Before a read, poll, select or epoll_wait, a thread that has such signals stages them on its
 * carrier and makes the call without waiting. One that arrives during the wait interrupts it, and
 * the thread goes round again. */
#pragma once

#include <sys/epoll.h>
#include <sys/signalfd.h>

#include "syscall/signal/signals.h"

/* signalfd.c */
long signalfd_read(struct thread *self);

/* signalfd_record.c: by their index in the buffers of the thread's read. False at a fault. */
enum { RECORD_BYTES = sizeof(struct signalfd_siginfo) };

bool signalfd_store_record(struct thread *self, size_t index, const struct signal_info *info);
bool signalfd_load_record(struct thread *self, size_t index, struct signal_info *info);

/* signalfd_edges.c. Each staging is an edge to the kernel, so these take out of its answers what
 * Linux would not report again. They follow the staging of `held`; `edges` is what signalfd_edges
 * was before those were looked at. */
struct staged_question {
	sigbits held;
	uint32_t edges;
};

/* For the program's array. Returns how many are left in it. */
long signalfd_sift_events(struct staged_question question, int set, struct epoll_event *events,
			  long count);
/* Was this file found readable only because it is an epoll set with such a repeat? */
bool signalfd_misled_poll(struct staged_question question, int fd);
/* After epoll_ctl has added or changed an item for this file, which is an edge. */
void signalfd_note_item(int fd);

/* From here on a signal that a signalfd may want is news. */
static inline void signalfd_begin_watch(struct thread *self)
{
	STORE(&self->signals.watch, WATCH_WAITING, seq_cst);
}

/* True if there was news. */
static inline bool signalfd_end_watch(struct thread *self)
{
	return EXCHANGE(&self->signals.watch, WATCH_NONE, seq_cst) == WATCH_NEWS;
}

static inline sigbits signalfd_candidates(struct thread *self)
{
	return signals_held(self) & signal_mask(self) & LOAD(&signalfd_signals, relaxed);
}

static inline bool was_cut_needlessly(struct thread *self, long result)
{
	return !signal_is_claimed(self) && (result == -EINTR || result <= -ERESTARTSYS);
}
