/* comparison.h - the same process under its own policy and under another. */
#pragma once

#include "advice/window.h"

struct comparison {
	const char *policies[2]; /* its own first */
	struct window windows[2];
};

/* Watches each for `span`. The policy comes back, however this program ends. */
struct comparison comparison_make(struct target *target, int64_t span);
/* CPU time for each unit of work with virtual threads, over that with kernel threads. The unit is
 * an I/O call. Returns 0 if there were too few to tell. */
double comparison_ratio(const struct comparison *comparison);
json_t *comparison_json(const struct comparison *comparison);
void comparison_print(const struct comparison *comparison);
