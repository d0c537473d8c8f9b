/* select.h - waits for the first of several things. */
#ifndef WEFT_SELECT_H
#define WEFT_SELECT_H

#include <weft/base.h>

#define WEFT_SELECT_MAX 1024

/* Made by the functions below. One select at a time may use it. */
struct weft_case {
	int result; /* of the chosen case: what the call of the same name would return */
	int reserved_kind;
	void *reserved[7];
};

WEFT_API struct weft_case weft_case_send(weft_chan *chan, const void *value);
WEFT_API struct weft_case weft_case_recv(weft_chan *chan, void *value);
WEFT_API struct weft_case weft_case_await(weft_future *future, void **value);
WEFT_API struct weft_case weft_case_acquire(weft_sem *sem);
/* The result is the first error among the group's tasks. */
WEFT_API struct weft_case weft_case_group(weft_group *group);
WEFT_API struct weft_case weft_case_waitgroup(weft_waitgroup *waitgroup);
WEFT_API struct weft_case weft_case_timer(weft_timer *timer);
/* The result is the context's cause. */
WEFT_API struct weft_case weft_case_cancelled(weft_context *context);
/* Ready as poll sees it, which includes errors and hang-ups. A negative `fd` never is. */
WEFT_API struct weft_case weft_case_readable(int fd);
WEFT_API struct weft_case weft_case_writable(int fd);

/* Carries out one ready case, chosen at random, and returns its index. For a default case, pass
 * WEFT_NO_WAIT and look for -ETIMEDOUT. */
WEFT_API int weft_select(struct weft_case *cases, size_t count, int64_t deadline);

#endif
