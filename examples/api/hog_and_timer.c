/* Tasks that never yield keep every CPU busy, and a one-second timer fires on time anyway. */
#include <stdatomic.h>
#include <stdbool.h>
#include <unistd.h>
#include <weft/weft.h>

#include "must.h"

static atomic_bool stop;

static int hog(void *unused __attribute__((unused)))
{
	while (!stop)
		continue;
	return 0;
}

int main(void)
{
	weft_group *hogs;

	MUST(weft_group_new(&hogs, 0));
	for (long i = 0; i < 2 * sysconf(_SC_NPROCESSORS_ONLN); i++)
		MUST(weft_group_spawn(hogs, hog, NULL, &(struct weft_options){ .name = "hog" }));

	int64_t due = weft_after(WEFT_SECOND);

	MUST(weft_sleep_until(due));
	printf("the timer fired %.1f ms late\n", (double)(weft_now() - due) / WEFT_MILLISECOND);
	stop = true;
	weft_group_free(hogs);
	return 0;
}
