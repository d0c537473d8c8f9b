/* base.h - handles, time, and the options for starting work. */
#ifndef WEFT_BASE_H
#define WEFT_BASE_H

#include <errno.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define WEFT_API extern "C" __attribute__((visibility("default")))
#else
#define WEFT_API __attribute__((visibility("default")))
#endif

typedef struct weft_chan weft_chan;
typedef struct weft_context weft_context;
typedef struct weft_coro weft_coro;
typedef struct weft_future weft_future;
typedef struct weft_gen weft_gen;
typedef struct weft_group weft_group;
typedef struct weft_promise weft_promise;
typedef struct weft_sem weft_sem;
typedef struct weft_task weft_task;
typedef struct weft_timer weft_timer;
typedef struct weft_waitgroup weft_waitgroup;

/* 1 if tasks run on virtual threads, and 0 if weft must stay dormant: then they run on kernel
 * threads. The first call may start a thread to find out. */
WEFT_API int weft_active(void);
/* Of the library that is loaded. WEFT_VERSION is that of the headers. */
WEFT_API const char *weft_version(void);

/* A span is in nanoseconds, and a deadline is a time in nanoseconds on CLOCK_MONOTONIC. */
#define WEFT_MICROSECOND INT64_C(1000)
#define WEFT_MILLISECOND INT64_C(1000000)
#define WEFT_SECOND INT64_C(1000000000)
#define WEFT_NO_WAIT INT64_C(0)
#define WEFT_FOREVER INT64_MAX

WEFT_API int64_t weft_now(void);
/* The deadline that lies `span` from now. */
WEFT_API int64_t weft_after(int64_t span);

/* The value of `node` for the NUMA node with this number. */
#define WEFT_NODE(number) ((number) + 1)

/* For `flags`. */
#define WEFT_INHERIT_CONTEXT 1U /* the caller's context stands for `context` */
#define WEFT_PARK_AT_LIMIT 2U	/* weft_group_spawn() waits for a place */

/* Zero is the default for each field, and NULL for the whole. Read only during the call. */
struct weft_options {
	const char *name;      /* the first 15 bytes show in the tools */
	weft_context *context; /* cancels the task's waits */
	size_t stack_size;     /* at least this; the default is 256 KiB */
	int node;	       /* WEFT_NODE(number) */
	union {
		unsigned flags;
		int reserved[9]; /* beyond the flags, must be zero */
	};
};

#endif
