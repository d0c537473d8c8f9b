/* Holds the sizes and offsets that compiled programs rely on. It is built as strict C11 and as
 * C++17, with every macro of the headers in use. */
#include <assert.h>
#include <weft/weft.h>

static_assert(sizeof(struct weft_options) == 64, "released");
static_assert(offsetof(struct weft_options, name) == 0, "released");
static_assert(offsetof(struct weft_options, context) == 8, "released");
static_assert(offsetof(struct weft_options, stack_size) == 16, "released");
static_assert(offsetof(struct weft_options, node) == 24, "released");
static_assert(offsetof(struct weft_options, flags) == 28, "released");
static_assert(sizeof(struct weft_case) == 64, "released");
static_assert(offsetof(struct weft_case, result) == 0, "released");
static_assert(WEFT_NODE(0) == 1 && WEFT_SELECT_MAX >= 1024, "released");
static_assert(WEFT_NO_WAIT == 0 && WEFT_FOREVER == INT64_MAX, "released");

static int time_out_thrice(weft_coro *coro, void *frame)
{
	int *results = (int *)frame;

	WEFT_CORO_BEGIN(coro);
	WEFT_CORO_SLEEP(coro, results[0], WEFT_MICROSECOND);
	WEFT_CORO_AWAIT(coro, results[1], weft_case_readable(-1), weft_after(WEFT_MILLISECOND));
	WEFT_CORO_SELECT(coro, results[2], NULL, 0, WEFT_NO_WAIT);
	WEFT_CORO_END(coro);
	return results[0] + results[1] + results[2];
}

int main(void)
{
	const int results[3] = { 1, 1, 1 };
	weft_future *future;

	return weft_coro_spawn(&future, time_out_thrice, results, sizeof(results), NULL) ||
	       weft_await(future, NULL, weft_after(60 * WEFT_SECOND)) != -2 * ETIMEDOUT;
}
