/* A group runs two tasks at a time. The first error cancels the rest. */
#include <weft/weft.h>

#include "must.h"

static int fetch(void *page)
{
	if (strcmp(page, "missing") == 0)
		return -ENOENT;
	return weft_sleep(strcmp(page, "slow") == 0 ? 3600 * WEFT_SECOND : WEFT_MILLISECOND);
}

static void fetch_all(char *pages[])
{
	weft_group *group;

	MUST(weft_group_new(&group, 2));
	for (; *pages; pages++)
		MUST(weft_group_spawn(group, fetch, *pages, NULL));
	puts(strerror(-weft_group_wait(group, WEFT_FOREVER)));
	weft_group_free(group);
}

int main(void)
{
	fetch_all((char *[]){ "home", "news", "help", "about", NULL });
	fetch_all((char *[]){ "slow", "home", "missing", "slow", NULL });
	return 0;
}
