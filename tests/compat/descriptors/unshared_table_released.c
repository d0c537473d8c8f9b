/* A descriptor table that no thread uses any more is closed. So when the only thread calls
 * close_range with CLOSE_RANGE_UNSHARE, as its manual page advises, pipes end and locks are freed.
 */
#include "skip.h"
#include <poll.h>
#include <sys/file.h>

static void *nothing(void *arg)
{
	return arg;
}

int main(void)
{
	int ends[2];
	char *name = temp_name();
	int other = OK(mkstemp(name));
	OK(pipe(ends));
	int locked = OK(open(name, O_RDWR));
	OK(unlink(name));
	OK(flock(locked, LOCK_EX));
	join(start(nothing, 0));

	need(close_range(ends[1], ~0U, CLOSE_RANGE_UNSHARE) == 0, "close_range");
	int ended = poll(&(struct pollfd){ ends[0], POLLIN, 0 }, 1, 1000), freed = -1;
	for (int i = 0; i < 100 && (freed = flock(other, LOCK_EX | LOCK_NB)); i++)
		sleep_ms(5);
	EQ(freed, 0);
	EQ(ended, 1);
}
