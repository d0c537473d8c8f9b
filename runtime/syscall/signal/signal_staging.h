/* signal_staging.h - makes signals that wait in user space pending on the carrier, for one call.
 * Context: the thread must not leave its carrier until the loan has ended. */
#pragma once

#include "syscall/signal/signals.h"

enum { MOST_LENT = LAST_SIGNAL };

struct loan {
	size_t count;
	sigbits set, carrier_mask;
	struct lent {
		struct signal_info info;
		enum { LENT_SAMPLE, LENT_BY_THREAD, LENT_BY_PROCESS } source;
	} signals[MOST_LENT];
};

/* For a call that only asks what is ready. The signals stay where they are, for others to see. */
void loan_samples(struct loan *loan, sigbits set);
void loan_signals(struct loan *loan, struct thread *self, sigbits set);
/* Takes back what is left. */
void loan_end(struct loan *loan, struct thread *self);
