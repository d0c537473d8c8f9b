/* future.h - a result that one side settles and the other holds. Whichever side lets go last frees
 * the memory, which starts with the future. */
#pragma once

#include "api/choice.h"

struct weft_future {
	struct mutex lock;
	bool settled, abandoned;
	int error;
	void *value;
	struct list offers;
};

/* `value` has been stored already. */
void future_settle(weft_future *future, int error);

static inline int future_read(const weft_future *future, void **value)
{
	order_after(future);
	if (value && !future->error)
		*value = future->value;
	return future->error;
}
