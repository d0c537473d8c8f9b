/* future.h - a value or an error that comes later. */
#ifndef WEFT_FUTURE_H
#define WEFT_FUTURE_H

#include <weft/base.h>

/* Stores a value and returns 0, or returns an error. */
typedef int weft_async_function(void *argument, void **value);

/* Runs the function as a task. */
WEFT_API int weft_async(weft_future **future, weft_async_function *function, void *argument,
			const struct weft_options *options);
/* The work behind the future goes on. */
WEFT_API void weft_future_free(weft_future *future);
/* 1 if weft_await() would return the future's own outcome at once, or else 0. */
WEFT_API int weft_future_is_settled(weft_future *future);
/* Returns the future's error, or 0 and its value. `value` may be NULL. */
WEFT_API int weft_await(weft_future *future, void **value, int64_t deadline);
/* Returns 0 once all have a value, or an error as soon as one has. */
WEFT_API int weft_await_all(weft_future *const *futures, size_t count, int64_t deadline);
/* Returns 0 and an index as soon as one has a value, or the first one's error once all have
 * failed. `index` may be NULL. */
WEFT_API int weft_await_any(weft_future *const *futures, size_t count, size_t *index,
			    int64_t deadline);

/* The two handles are independent. Resolving or rejecting frees the promise's. */
WEFT_API int weft_promise_new(weft_promise **promise, weft_future **future);
WEFT_API void weft_promise_resolve(weft_promise *promise, void *value);
/* An error of 0 stands for -ECANCELED. */
WEFT_API void weft_promise_reject(weft_promise *promise, int error);

#endif
