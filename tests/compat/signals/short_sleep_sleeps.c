/* Even the shortest nanosleep lasts for about the timer slack, 50 us by default. So a thread that
 * polls with one, as back-off loops do, is mostly asleep. */
#include "check.h"

enum { SPAN_MS = 100, MOST_POLLS_PER_MS = 200 };

static void *poll_with_sleeps(void *ns)
{
	long polls = 0, began = now_ms();

	for (; now_ms() < began + SPAN_MS; polls++)
		OK(nanosleep(&(struct timespec){ 0, (long)ns }, NULL));
	CHECK(polls, <, SPAN_MS * MOST_POLLS_PER_MS);
	return NULL;
}

int main(void)
{
	for (long ns = 1000; ns; ns /= 10)
		join(start(poll_with_sleeps, ns));
}
