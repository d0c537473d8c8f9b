/* context.h - a tree of cancellation.
 * While a thread's context is cancelled, its waits fail with ECANCELED: weft's own, and plain calls
 * such as read, connect, poll and nanosleep. */
#ifndef WEFT_CONTEXT_H
#define WEFT_CONTEXT_H

#include <weft/base.h>

/* It is cancelled with its parent, which may be NULL, and at the deadline with -ETIMEDOUT. */
WEFT_API int weft_context_new(weft_context **context, weft_context *parent, int64_t deadline);
/* Does not cancel. The context lasts while a task, a thread or a child has it. */
WEFT_API void weft_context_free(weft_context *context);
/* Makes one more handle to free, and returns `context`. */
WEFT_API weft_context *weft_context_keep(weft_context *context);
/* The first cause stays. A cause of 0 stands for -ECANCELED. */
WEFT_API void weft_context_cancel(weft_context *context, int cause);
/* 0 unless it has been cancelled. */
WEFT_API int weft_context_cause(weft_context *context);
/* Calls the function once when the context is cancelled, or now if it has been. It must not wait.
 */
WEFT_API int weft_context_on_cancel(weft_context *context, void (*function)(void *argument),
				    void *argument);

/* Gives the context, and all below it, a value under a key, which is any address. `destroy` may be
 * NULL, or gets the value when the context ends. -EEXIST if this very context has the key. */
WEFT_API int weft_context_set(weft_context *context, const void *key, void *value,
			      void (*destroy)(void *value));
/* The value of the nearest context that has the key, from this one upward, or NULL. */
WEFT_API void *weft_context_get(weft_context *context, const void *key);

/* The calling thread's context, or NULL. */
WEFT_API weft_context *weft_context_current(void);
/* Replaces it. With NULL, nothing cancels the thread. */
WEFT_API int weft_context_enter(weft_context *context);

#endif
