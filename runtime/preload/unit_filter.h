/* unit_filter.h - the seccomp filter of a systemd unit, which may kill for a call of weft's.
 *
 * No filter can be read, so a child tries the calls, and dies in the program's place. That is safe
 * only because systemd's filters go by a call's name. Others often kill for a clone that makes no
 * thread, so there is no trial once the program has added one. */
#pragma once

#include "base/base.h"

/* At start. Makes only the calls that the loader has just made. */
void unit_filter_note(char **environment);
/* If so, nothing beyond what systemd always allows may be called before the trial. */
bool unit_filter_is_present(void);
/* Returns why weft cannot run under the filter, or NULL. Signals must be blocked. */
const char *unit_filter_obstacle(void);
