/* Runs a task for each piece of work, and collects the results from a channel. */
#include <weft/weft.h>

#include "must.h"

enum { TASKS = 1000 };

static weft_chan *results;

static void *square(void *argument)
{
	long number = (long)argument, result = number * number;

	weft_sleep(10 * WEFT_MILLISECOND);
	MUST(weft_chan_send(results, &result, WEFT_FOREVER));
	return NULL;
}

int main(void)
{
	long sum = 0;

	MUST(weft_chan_new(&results, sizeof(long), TASKS));
	for (long number = 1; number <= TASKS; number++)
		MUST(weft_spawn(NULL, square, (void *)number, NULL));
	for (long i = 0, result; i < TASKS; i++) {
		MUST(weft_chan_recv(results, &result, WEFT_FOREVER));
		sum += result;
	}
	printf("the squares add up to %ld\n", sum);
	weft_chan_free(results);
	return 0;
}
