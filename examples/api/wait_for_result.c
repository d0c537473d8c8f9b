/* Starts a task, and waits for its result. */
#include <weft/weft.h>

#include "must.h"

static void *greet(void *name)
{
	static char greeting[64];

	weft_sleep(10 * WEFT_MILLISECOND);
	snprintf(greeting, sizeof(greeting), "hello, %s", (char *)name);
	return greeting;
}

int main(void)
{
	weft_task *task;
	void *greeting;

	MUST(weft_spawn(&task, greet, "world", &(struct weft_options){ .name = "greeter" }));
	MUST(weft_join(task, &greeting, WEFT_FOREVER));
	puts(greeting);
	return 0;
}
