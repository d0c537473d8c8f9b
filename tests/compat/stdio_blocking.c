/* A thread blocked in fgets stalls no other thread, and flockfile keeps other threads out
 * of a stream even while its holder sleeps. */
#include "check.h"

enum { THREADS = 32 };
static int input[THREADS][2];
static FILE *shared;

static void *copy_line(void *arg)
{
	long id = (long)arg;
	char line[16];
	FILE *in = fdopen(input[id][0], "r");
	if (id == THREADS - 1) { /* the last thread starts a chain that wakes the others in turn */
		sleep_ms(30);
		OK(dprintf(input[id][1], "go\n"));
	}
	EQ(fgets(line, sizeof line, in), line);
	EQ(strcmp(line, "go\n"), 0);
	if (id > 0)
		OK(dprintf(input[id - 1][1], "go\n"));

	flockfile(shared);
	fprintf(shared, "%ld ", id);
	sleep_ms(1);
	EQ(ftrylockfile(shared), 0); /* still ours, so it nests */
	funlockfile(shared);
	fprintf(shared, "%ld\n", id);
	funlockfile(shared);
	return arg;
}

int main(void)
{
	int output[2], first, second;
	OK(pipe(output));
	shared = fdopen(output[1], "w");
	for (int i = 0; i < THREADS; i++)
		OK(pipe(input[i]));
	run_threads(THREADS, copy_line);
	EQ(fclose(shared), 0);
	FILE *result = fdopen(output[0], "r");
	for (int i = 0; i < THREADS; i++) {
		EQ(fscanf(result, "%d %d", &first, &second), 2);
		EQ(second, first);
	}
}
