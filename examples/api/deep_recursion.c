/* Recursion half a million calls deep. Each call is a coroutine, so none uses a stack. */
#include <weft/weft.h>

#include "must.h"

struct call {
	long n;
	weft_future *inner;
	void *inner_sum;
};

static int sum_up_to(weft_coro *coro, void *frame)
{
	struct call *call = frame;
	int error = 0;

	WEFT_CORO_BEGIN(coro);
	if (call->n > 0) {
		MUST(weft_coro_spawn(&call->inner, sum_up_to, &(struct call){ .n = call->n - 1 },
				     sizeof(*call), NULL));
		WEFT_CORO_AWAIT(coro, error, weft_case_await(call->inner, &call->inner_sum),
				WEFT_FOREVER);
		weft_future_free(call->inner);
	}
	weft_coro_set_value(coro, (void *)(call->n + (long)call->inner_sum));
	WEFT_CORO_END(coro);
	return error;
}

int main(void)
{
	struct call call = { .n = 500000 };
	weft_future *future;
	void *sum;

	MUST(weft_coro_spawn(&future, sum_up_to, &call, sizeof(call), NULL));
	MUST(weft_await(future, &sum, WEFT_FOREVER));
	printf("1 + 2 + ... + %ld = %ld\n", call.n, (long)sum);
	weft_future_free(future);
	return 0;
}
