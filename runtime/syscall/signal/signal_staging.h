/* signal_staging.h - makes signals that wait in user space pending on the carrier, for one call.
 *
 * Others may queue real-time signals for the same kernel thread, before and between the staged
 * ones. So each of those is staged as a *token*, and what the call takes is put in order
 * afterwards. Context: the thread must not leave its carrier until the staging has ended. */
#pragma once

#include "syscall/signal/signals.h"

struct staging {
	size_t count, room;
	sigbits set, carrier_mask;
	struct staged {
		struct signal_info info;
		enum signal_source source;
	} * signals, few[LAST_SIGNAL];
	struct staged_queue {
		uint32_t next, end; /* in `signals` */
		uint32_t tokens;    /* that have not been seen again */
		uint32_t due;	    /* how many of those that the call took are to be replaced */
		bool may_merge;
	} queues[LAST_SIGNAL + 1 - FIRST_REAL_TIME_SIGNAL];
};

/* For a call that only asks what is ready. The signals stay where they are, for others to see. */
void staging_begin_samples(struct staging *staging, sigbits set);
/* For a call that takes at most `most`. Any one signal may be the only one that it wants. */
void staging_begin(struct staging *staging, struct thread *self, sigbits set, size_t most);
/* Two rounds over the signals that the call has taken, in order. The second is true if it has put
 * another in the signal's place. */
void staging_note_taken(struct staging *staging, const struct signal_info *info);
bool staging_put_in_order(struct staging *staging, struct thread *self, struct signal_info *info);
/* Takes back what is left. */
void staging_end(struct staging *staging, struct thread *self);
