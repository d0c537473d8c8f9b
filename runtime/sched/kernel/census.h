/* census.h - notices when most threads hold kernel threads, for --verbose and --stats. The tools
 * take their own census, from the same records. */
#pragma once

#include "base/options.h"
#include "sched/thread.h"

/* `self` is the thread whose call needs the kernel thread, or NULL. */
static inline struct cause cause_of_call(const struct thread *self, enum counter reason)
{
	return (struct cause){
		.reason = reason,
		.call = self ? self->call : CAUSE_NO_CALL,
		.option = self && self->call == SYS_prctl ? self->context.args[0] : 0,
	};
}

void census_take_when_due(void);

/* After a thread has been given a kernel thread. It may print, so hold no lock. */
static inline void census_note_holder(void)
{
	if (options.verbose || options.stats)
		census_take_when_due();
}

/* The line of --stats, if most threads have held kernel threads at any time. */
void census_print(void);
