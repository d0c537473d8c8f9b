/* Every thread's rseq area is live if a library has found it before a preloaded one's constructor
 * ran. See late/rseq_early_user.c. This file must not name __rseq_offset. */
#include "cpu_counters.h"
#include "skip.h"

enum { THREADS = 8, INCREMENTS = 2000 };

static ptrdiff_t offset;

static void *count(void *unused)
{
	for (int i = 0; i < INCREMENTS;)
		i += try_increment((void *)((char *)__builtin_thread_pointer() + offset));
	return unused;
}

int main(void)
{
	long sum = 0;

	need(__rseq_size, "glibc's rseq area");
	EQ(read(STDIN_FILENO, &offset, sizeof(offset)), sizeof(offset));
	run_threads(THREADS, count);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		sum += counters[cpu][0];
	EQ(sum, THREADS * INCREMENTS);
}
