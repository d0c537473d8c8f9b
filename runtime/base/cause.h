/* cause.h - why a thread holds a kernel thread. The runtime and the tools both put it in words. */
#pragma once

#include "base/counters.h"

/* In place of a syscall's number. */
enum { CAUSE_LIBRARY_CALL = UINT16_MAX, CAUSE_NO_CALL = UINT16_MAX - 1 };
enum { CAUSE_CALL_BYTES = 48 };

struct cause {
	uint32_t option; /* the first argument, if the call is prctl */
	uint16_t call;
	uint8_t reason; /* a COUNT_PROMOTED_ or COUNT_LEASED_ counter; 0 if there is no cause */
	bool inherited; /* the thread has it from its creator */
};

static inline bool cause_equals(struct cause one, struct cause other)
{
	return one.reason == other.reason && one.call == other.call && one.option == other.option;
}

/* The rule for "most": a handful of kernel threads cost nothing, whatever their share. */
static inline bool holders_are_most(uint64_t holders, uint64_t threads)
{
	enum { FEWEST_HOLDERS = 8 };

	return holders >= FEWEST_HOLDERS && 2 * holders > threads;
}

/* As in "fork" or "prctl(PR_SET_NO_NEW_PRIVS)", without blanks. `reason` is the counter's key.
 * Returns NULL if no call began it. */
const char *cause_call_name(struct cause cause, const char *reason, char buffer[CAUSE_CALL_BYTES]);
