/* A timeout ends a plain read, which knows nothing of weft. */
#include <unistd.h>
#include <weft/weft.h>

#include "must.h"

static int read_reply(void *pipe_end, void **unused __attribute__((unused)))
{
	struct weft_case readable = weft_case_readable(*(int *)pipe_end);
	char reply;

	/* Where weft is dormant, a context ends only weft's own waits. */
	if (!weft_active() && weft_select(&readable, 1, WEFT_FOREVER) < 0)
		return -ECANCELED;
	return read(*(int *)pipe_end, &reply, 1) < 0 ? -errno : 0;
}

int main(void)
{
	weft_context *patience;
	weft_future *reply;
	int silent[2];

	if (pipe(silent))
		return 1;
	MUST(weft_context_new(&patience, NULL, weft_after(50 * WEFT_MILLISECOND)));
	MUST(weft_async(&reply, read_reply, &silent[0],
			&(struct weft_options){ .context = patience }));
	printf("read: %s\n", strerror(-weft_await(reply, NULL, WEFT_FOREVER)));
	printf("cause: %s\n", strerror(-weft_context_cause(patience)));
	weft_future_free(reply);
	weft_context_free(patience);
	return 0;
}
