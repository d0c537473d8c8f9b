/* pairing.h - pairs the beginning of each call with its end. */
#pragma once

#include "trace/profile/profile.h"

struct call {
	struct event begun;
	uint64_t arguments[TRACE_ARGUMENTS];
	__u64 registers[TRACE_REGISTERS];
	char *file;	   /* NULL if it names none; may hold any bytes */
	bool is_restarted; /* by weft or the kernel, unseen by the program */
};

enum call_end {
	CALL_RETURNED,
	CALL_VANISHED, /* with its thread or its program */
	CALL_ONGOING,  /* when the trace stopped */
	CALL_LOST,     /* the end was not seen */
};

struct call_ending {
	enum call_end how;
	uint64_t time_ns, span_ns;
	const struct event *result; /* if it returned */
};

struct call_watcher {
	void (*begins)(struct session *session, const struct call *call); /* may be NULL */
	void (*ends)(struct session *session, const struct call *call,
		     const struct call_ending *end);
};

void pairing_begin(const struct call_watcher *watcher);
/* Takes EVENT_CALL and EVENT_RESULT. */
void pairing_take(struct session *session, const struct event *event);
/* These serve as a view's `forget` and `end`. */
void pairing_forget(struct session *session, const struct event *event);
void pairing_end(struct session *session);

/* Gives the site the call's stack, count and time. False if the call was not drawn for a stack;
 * else the caller frees the frames. A stack is read from memory only while `reads_left` allows. */
bool call_site(const struct session *session, const struct call *call,
	       const struct call_ending *end, unsigned *reads_left, struct site *site);
