/* task.h - functions that run concurrently, each on a virtual thread. */
#ifndef WEFT_TASK_H
#define WEFT_TASK_H

#include <weft/base.h>

typedef void *weft_task_function(void *argument);

/* If `task` is NULL the task is detached. */
WEFT_API int weft_spawn(weft_task **task, weft_task_function *function, void *argument,
			const struct weft_options *options);
/* Likewise, on a kernel thread. */
WEFT_API int weft_spawn_blocking(weft_task **task, weft_task_function *function, void *argument,
				 const struct weft_options *options);
/* Frees the handle if it returns 0. `result` may be NULL. */
WEFT_API int weft_join(weft_task *task, void **result, int64_t deadline);
/* Frees the handle, and lets the task run on. */
WEFT_API void weft_detach(weft_task *task);
/* The task's result as a future, which belongs to the task's handle. */
WEFT_API weft_future *weft_task_future(weft_task *task);

WEFT_API void weft_yield(void);
/* These return 0 when the time has come. */
WEFT_API int weft_sleep(int64_t span);
WEFT_API int weft_sleep_until(int64_t deadline);

#endif
