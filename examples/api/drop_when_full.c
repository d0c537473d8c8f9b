/* Sheds load: what does not fit in the queue is dropped, and the sender never waits. */
#include <weft/weft.h>

#include "must.h"

enum { ROOM = 10, REQUESTS = 25 };

static void *serve(void *queue)
{
	long served = 0;

	while (weft_chan_recv(queue, NULL, WEFT_FOREVER) == 0)
		served++;
	return (void *)served;
}

int main(void)
{
	weft_chan *queue;
	weft_task *server;
	void *served;
	int dropped = 0;

	MUST(weft_chan_new(&queue, sizeof(int), ROOM));
	for (int request = 0; request < REQUESTS; request++) /* a burst, before the server is up */
		if (weft_chan_send(queue, &request, WEFT_NO_WAIT) == -ETIMEDOUT)
			dropped++;
	MUST(weft_spawn(&server, serve, queue, NULL));
	weft_chan_close(queue);
	MUST(weft_join(server, &served, WEFT_FOREVER));
	printf("%ld served, %d dropped\n", (long)served, dropped);
	weft_chan_free(queue);
	return 0;
}
