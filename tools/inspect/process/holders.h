/* holders.h - the threads that hold kernel threads, counted by cause. */
#pragma once

#include "base/cause.h"
#include "process/layout.h"

struct holders {
	struct cause cause; /* its reason is an index in the layout's counters */
	uint64_t threads, inherited;
};

/* Counts one more in an array of struct holders, which stays in order, the most first. */
void holders_add(GArray *all, struct cause cause);
const char *holders_reason(const struct layout *layout, const struct holders *some);
bool holders_are_leased(const struct layout *layout, const struct holders *some);
/* As in "security, since prctl(PR_SET_NO_NEW_PRIVS)". The caller frees it. */
char *holders_text(const struct layout *layout, const struct holders *some);
json_t *holders_json(const struct layout *layout, const GArray *all);
