/* forward.c - hands the inspecting commands to a second program, so that `weft run` does not pay
 * for loading their libraries. */
#include "forward.h"

#include <errno.h>
#include <error.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../command.h"
#include "../launch.h"
#include "inspect/paths.h"

/* Looks relative to the executable: first as in the build tree, then as installed. */
static void find(const char *self, const char *built, const char *installed, char found[PATH_MAX])
{
	int folder = (int)(strrchr(self, '/') - self);
	const char *places[] = { built, installed };
	char guess[2 * PATH_MAX];

	for (size_t i = 0; i < 2; i++) {
		snprintf(guess, sizeof(guess), "%.*s/%s", folder, self, places[i]);
		if (realpath(guess, found))
			return;
	}
	error(EXIT_FAILURE, errno, "cannot find %s", guess);
}

char **forward_words(int argc, char **argv)
{
	static char self[PATH_MAX], program[PATH_MAX], library[PATH_MAX];
	char **words = calloc(argc + 4, sizeof(*words));

	if (!words || !realpath("/proc/self/exe", self))
		error(EXIT_FAILURE, errno, "cannot find this executable");
	find(self, INSPECT_BUILT, INSPECT_INSTALLED, program);
	find(self, LIBRARY_BUILT, LIBRARY_INSTALLED, library);
	words[0] = program;
	words[1] = self;
	words[2] = library;
	memcpy(words + 3, argv, argc * sizeof(*words));
	return words;
}

int forward(int argc, char **argv)
{
	char **words = forward_words(argc, argv);

	/* The tools measure kernel threads, and start commands on them. */
	drop_preloaded_runtime();
	execv(words[0], words);
	error(0, errno, "cannot run %s", words[0]);
	free(words);
	return EXIT_FAILURE;
}

COMMAND(advise, "say whether weft would help a running process", forward);
COMMAND(core, "make the virtual threads of a core file ordinary ones", forward);
COMMAND(dump, "print every thread's stack, and name deadlocks", forward);
COMMAND(why, "say whether weft is helping a running process", forward);
COMMAND(set, "change the policy of a running process", forward);
COMMAND(stat, "print a service's counters and scheduling latency", forward);
COMMAND(top, "watch carriers and threads live", forward);
COMMAND(trace, "trace latency, switches, waits and stalls with eBPF", forward);
