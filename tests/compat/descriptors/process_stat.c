/* /proc/self/stat has the main thread's state, and the CPU time of all threads. */
#include "../io/files.h"

enum { WORK_MS = 200, TICK_MS = 10, FIELD_STATE = 3, FIELD_USER = 14, FIELD_SYSTEM };

static const char *field(int number)
{
	const char *at = strrchr(text_at(AT_FDCWD, "/proc/self/stat"), ')');

	for (int i = FIELD_STATE; i <= number; i++)
		at = strchr(at, ' ') + 1;
	return at;
}

static void *work(void *unused)
{
	while (*field(FIELD_STATE) != 'S' || clock_ms(CLOCK_PROCESS_CPUTIME_ID) < WORK_MS)
		continue;
	return unused;
}

int main(void)
{
	join(start(work, 0));
	EQ(*field(FIELD_STATE), 'R');
	long ticks = strtol(field(FIELD_USER), NULL, 10);

	ticks += strtol(field(FIELD_SYSTEM), NULL, 10);
	CHECK(ticks * TICK_MS, >, WORK_MS / 2);
}
