/* generator.c - runs random mixes of scenarios. Usage: stress SEED SECONDS [stops|full-table].
 * Round N of a seed is round 0 of the seed plus N, so a failure names the seed that repeats its
 * mix. */
#include <dirent.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "stress.h"

enum { MOST_AT_ONCE = 8, ROUND_LIMIT_SECONDS = 60, WARM_ROUNDS = 200, LEAK_LIMIT_PAGES = 16384 };

static void (*const scenarios[])(struct random *) = {
	scenario_locks,	      scenario_queue,	    scenario_registers,	  scenario_stream,
	scenario_stream,      scenario_shared_pipe, scenario_close,	  scenario_file,
	scenario_signals,     scenario_cancel,	    scenario_fork,	  scenario_passing,
	scenario_record_lock, scenario_settings,    scenario_shared_lock,
};
static unsigned long round_seed;
static bool may_be_stopped, keeps_table_full;

void fail(const char *file, int line, const char *what)
{
	dprintf(STDERR_FILENO, "%s:%d: seed %lu: %s (errno %d)\n", file, line, round_seed, what,
		errno);
	abort();
}

pthread_t start(void *(*function)(void *), void *argument)
{
	pthread_t thread;

	REQUIRE(!pthread_create(&thread, NULL, function, argument));
	return thread;
}

void *join(pthread_t thread)
{
	void *result;

	REQUIRE(!pthread_join(thread, &result));
	return result;
}

void dawdle(struct random *random)
{
	int choice = random_below(random, 16);

	if (choice == 0)
		usleep(random_below(random, 200));
	if (choice == 1)
		sched_yield();
	for (int i = choice == 2 ? random_below(random, 50000) : 0; i > 0; i--)
		__asm__ volatile("");
}

struct timespec soon(clockid_t clock, struct random *random)
{
	struct timespec time;

	clock_gettime(clock, &time);
	time.tv_nsec += random_below(random, 300000);
	return (struct timespec){ time.tv_sec + time.tv_nsec / 1000000000,
				  time.tv_nsec % 1000000000 };
}

bool waited_for_room(void)
{
	if (!keeps_table_full || errno != EMFILE)
		return false;
	usleep(50);
	return true;
}

int open_scratch_file(void)
{
	static const char pattern[] = P_tmpdir "/stress.XXXXXX";
	char path[sizeof(pattern)];
	int fd = WITH_ROOM(mkstemp(memcpy(path, pattern, sizeof(path))));

	REQUIRE(!unlink(path));
	return fd;
}

static void *run_scenario(void *random)
{
	int choice = random_below(random, sizeof(scenarios) / sizeof(scenarios[0]));

	/* On Linux, stopping a process ends MSG_WAITALL early, and that scenario rests on it. */
	if (!may_be_stopped || scenarios[choice] != scenario_close)
		scenarios[choice](random);
	return NULL;
}

static void run_round(void)
{
	struct random random = { round_seed }, streams[MOST_AT_ONCE];
	pthread_t threads[MOST_AT_ONCE];
	int count = 1 + random_below(&random, MOST_AT_ONCE);

	alarm(ROUND_LIMIT_SECONDS);
	if (keeps_table_full)
		full_table_begin(&random);
	for (int i = 0; i < count; i++) {
		streams[i] = random_split(&random);
		threads[i] = start(run_scenario, &streams[i]);
	}
	for (int i = 0; i < count; i++)
		join(threads[i]);
	if (keeps_table_full)
		full_table_end();
}

static int open_descriptors(void)
{
	DIR *directory = opendir("/proc/self/fd");
	int count = 0;

	REQUIRE(directory);
	while (readdir(directory))
		count++;
	closedir(directory);
	return count;
}

static long resident_pages(void)
{
	FILE *file = fopen("/proc/self/statm", "r");
	char line[128], *rest;

	REQUIRE(file && fgets(line, sizeof(line), file));
	fclose(file);
	REQUIRE(strtol(line, &rest, 10) > 0);
	return strtol(rest, NULL, 10);
}

static void on_signal(int signal)
{
	REQUIRE(signal != SIGALRM && "a round hung: a wake-up was lost");
}

int main(int argc, char **argv)
{
	const struct sigaction action = { .sa_handler = on_signal };
	long rounds = 0, warm_pages = 0;

	may_be_stopped = argc == 4 && !strcmp(argv[3], "stops");
	keeps_table_full = argc == 4 && !strcmp(argv[3], "full-table");
	if (argc != 3 && !may_be_stopped && !keeps_table_full) {
		fputs("usage: stress SEED SECONDS [stops|full-table]\n", stderr);
		return 2;
	}
	round_seed = strtoul(argv[1], NULL, 10);
	sigaction(NUISANCE_SIGNAL, &action, NULL);
	sigaction(SIGALRM, &action, NULL);

	int descriptors = open_descriptors();

	for (time_t end = time(NULL) + strtol(argv[2], NULL, 10); time(NULL) < end; round_seed++) {
		run_round();
		REQUIRE(open_descriptors() == descriptors);
		if (++rounds == WARM_ROUNDS)
			warm_pages = resident_pages();
	}
	REQUIRE(rounds > 0);
	REQUIRE(!warm_pages || resident_pages() < warm_pages + LEAK_LIMIT_PAGES);
	printf("%ld rounds\n", rounds);
	return 0;
}
