/* coro.h - stackless coroutines.
 * The function returns at each await and is called again to go on, so whatever must last across an
 * await belongs in the frame. Write at most one await on a line, and none inside a switch. */
#ifndef WEFT_CORO_H
#define WEFT_CORO_H

#include <weft/select.h>

/* Returns 0 or an error, which settles the coroutine's future. */
typedef int weft_coro_function(weft_coro *coro, void *frame);

/* Copies the frame. `future` and `context` may be NULL. */
WEFT_API int weft_coro_spawn(weft_future **future, weft_coro_function *function, const void *frame,
			     size_t frame_size, weft_context *context);
/* Likewise with a name, a context or flags. A stack size or a node is -EINVAL. */
WEFT_API int weft_coro_spawn_with(weft_future **future, weft_coro_function *function,
				  const void *frame, size_t frame_size,
				  const struct weft_options *options);
/* The value that the future gets if the function returns 0. */
WEFT_API void weft_coro_set_value(weft_coro *coro, void *value);

/* clang-format off */
#define WEFT_CORO_BEGIN(coro) switch (weft_coro_place(coro)) { default:
#define WEFT_CORO_END(coro) }
/* clang-format on */

/* Waits for one case, and gives its result. */
#define WEFT_CORO_AWAIT(coro, result, one_case, deadline) \
	WEFT_CORO_SUSPEND(coro, result, __LINE__, weft_coro_await, one_case, deadline)
/* Gives what weft_select() returns. The cases must be in the frame. */
#define WEFT_CORO_SELECT(coro, result, cases, count, deadline) \
	WEFT_CORO_SUSPEND(coro, result, __LINE__, weft_coro_select, cases, count, deadline)
/* Gives what weft_sleep() returns. */
#define WEFT_CORO_SLEEP(coro, result, span) \
	WEFT_CORO_SUSPEND(coro, result, __LINE__, weft_coro_sleep, span)

/* The rest serves the macros. */
#define WEFT_CORO_SUSPEND(coro, result, place, call, ...) \
	do {                                              \
		return call(coro, place, __VA_ARGS__);    \
	case place:                                       \
		(result) = weft_coro_result(coro);        \
	} while (0)

WEFT_API int weft_coro_place(weft_coro *coro);
WEFT_API int weft_coro_result(weft_coro *coro);
WEFT_API int weft_coro_await(weft_coro *coro, int place, struct weft_case one_case,
			     int64_t deadline);
WEFT_API int weft_coro_select(weft_coro *coro, int place, struct weft_case *cases, size_t count,
			      int64_t deadline);
WEFT_API int weft_coro_sleep(weft_coro *coro, int place, int64_t span);

#endif
