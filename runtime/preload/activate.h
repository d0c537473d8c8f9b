/* activate.h - the change from dormant to active, at the program's first thread. */
#pragma once

#include "arch/context.h"

/* The dormant_clone hook. It returns only if weft stays dormant. */
void activate_at_clone(struct context *caller);
/* Says why weft stays dormant, once; with the `require` option, ends the process. */
void stay_dormant(const char *reason, long error);
bool has_declined(void);
/* The reason given to stay_dormant(), which tools read. NULL if there is none. */
extern const char *decline_reason;
/* For tools too: the settings keep weft out of this program. */
extern bool is_excluded;
