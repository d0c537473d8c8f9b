/* Every task runs at once, but only a few at a time use a scarce resource. */
#include <stdatomic.h>
#include <weft/weft.h>

#include "must.h"

enum { TASKS = 50, CONNECTIONS = 3 };

static weft_sem *connections;
static weft_waitgroup *unfinished;
static atomic_int in_use, served, refused;

static void *query(void *unused)
{
	MUST(weft_sem_acquire(connections, WEFT_FOREVER));
	if (++in_use > CONNECTIONS)
		refused++;
	else
		served++;
	weft_sleep(WEFT_MILLISECOND);
	in_use--;
	weft_sem_release(connections);
	weft_waitgroup_done(unfinished);
	return unused;
}

int main(void)
{
	MUST(weft_sem_new(&connections, CONNECTIONS));
	MUST(weft_waitgroup_new(&unfinished));
	MUST(weft_waitgroup_add(unfinished, TASKS));
	for (int i = 0; i < TASKS; i++)
		MUST(weft_spawn(NULL, query, NULL, NULL));
	MUST(weft_waitgroup_wait(unfinished, WEFT_FOREVER));
	printf("%d served, %d refused\n", served, refused);
	weft_waitgroup_free(unfinished);
	weft_sem_free(connections);
	return 0;
}
