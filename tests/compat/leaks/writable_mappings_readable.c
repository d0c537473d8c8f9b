/* With thousands of threads too, memory that /proc/self/maps calls readable can be read. gcore,
 * checkpointers and conservative collectors copy or scan every such mapping. */
#include "skip.h"
#include <gnu/libc-version.h>
#include <semaphore.h>

enum { THREADS = 6000, PAGE = 4096 };

static sem_t started;

/* Nobody joins these, so their stacks stay. */
static void *brief(void *arg)
{
	return sem_post(&started), arg;
}

/* Counts the unreadable pages in the mapping that holds this thread's stack. */
static void *scan_own_mapping(void *unused)
{
	unsigned long here = (unsigned long)&unused, start = 0, end = 0;
	char line[512], byte;
	long unreadable = 0;
	FILE *maps = fopen("/proc/self/maps", "r");
	need(maps != NULL, "/proc");
	while (fgets(line, sizeof line, maps))
		if (sscanf(line, "%lx-%lx", &start, &end) == 2 && start <= here && here < end)
			break;
	int sink[2];
	OK(pipe(sink));
	for (; start < end; start += PAGE)
		if (write(sink[1], (void *)start, 1) == 1)
			EQ(read(sink[0], &byte, 1), 1);
		else
			unreadable++;
	return (void *)unreadable;
}

int main(void)
{
	pthread_attr_t small;
	pthread_t t;
	need(strverscmp(gnu_get_libc_version(), "2.42") < 0, "a glibc whose guards are mappings");
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 65536);
	OK(sem_init(&started, 0, 0));
	for (int i = 0; i < THREADS; i++)
		EQ(pthread_create(&t, &small, brief, NULL), 0), OK(sem_wait(&started));
	EQ(pthread_create(&t, &small, scan_own_mapping, NULL), 0);
	EQ(join(t), 0);
}
