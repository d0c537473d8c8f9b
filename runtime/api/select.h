/* select.h - a wait for several cases, in the halves that threads and coroutines share. */
#pragma once

#include "api/choice.h"

enum case_kind {
	CASE_NEVER,
	CASE_SEND,
	CASE_RECV,
	CASE_AWAIT,
	CASE_CANCELLED,
	CASE_ZERO,
	CASE_DESCRIPTOR
};

/* What a weft_case holds. */
struct __attribute__((may_alias)) select_case {
	int result;
	enum case_kind kind;
	void *object;
	void *value;
	int fd;
	short events;
	struct offer offer;
};

_Static_assert(sizeof(struct select_case) == sizeof(struct weft_case), "one stands for the other");

enum { SELECT_LISTED = WEFT_SELECT_MAX };

/* Returns the index of a case that it has carried out, or an error. Or, if the deadline is not
 * WEFT_NO_WAIT, lists an offer for each case and returns SELECT_LISTED. */
int select_begin(struct select_case *cases, size_t count, struct choice *choice, int64_t deadline);
/* Once that choice is over: returns the index of the chosen case, or `result` if there is none. */
int select_end(struct select_case *cases, size_t count, struct choice *choice, int result);
