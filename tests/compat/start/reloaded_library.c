/* A library can be loaded, run and unloaded without end, each time at a new address. Nothing stays
 * behind, and the last copy is treated as the first was: weft patches both, the kernel neither. */
#include "skip.h"
#include <dlfcn.h>
#include <limits.h>
#include <sys/mman.h>

enum { PAGE = 4096, LOADS = 2500, SPANS = 3, CODE_BYTES = 16, SLACK_KIB = 64 };

static long resident_kib(void)
{
	FILE *file = fopen("/proc/self/smaps_rollup", "re");
	char line[256];

	while (fgets(line, sizeof line, file) && strncmp(line, "Anonymous:", 10) != 0)
		;
	EQ(fclose(file), 0);
	return CHECK(strtol(line + 10, NULL, 10), >, 0);
}

/* Returns whether running the code changed it. */
static int load_and_run(const char *path)
{
	void *library = (void *)CHECK(dlopen(path, RTLD_NOW), !=, 0);
	char *code = dlsym(library, "plugin_thread_id"), before[CODE_BYTES];

	memcpy(before, code, sizeof before);
	for (int i = 0; i < 3; i++)
		EQ(((long (*)(void))code)(), gettid());
	int changed = memcmp(before, code, sizeof before) != 0;

	EQ(dlclose(library), 0);
	CHECK(mmap(code - (long)code % PAGE, PAGE, PROT_NONE,
		   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0),
	      !=, MAP_FAILED);
	return changed;
}

static void *reload(void *path)
{
	int first_changed = load_and_run(path);
	long least_kib = LONG_MAX;

	/* A leak shows in every span, and a cost that is paid once in one. */
	for (int span = 0; span < SPANS && least_kib >= SLACK_KIB; span++) {
		long before_kib = resident_kib();

		for (int i = 0; i < LOADS; i++)
			EQ(load_and_run(path), first_changed);
		least_kib = resident_kib() - before_kib;
	}
	CHECK(least_kib, <, SLACK_KIB);
	return NULL;
}

int main(int argc, char **argv)
{
	EQ(argc, 2);
	join(start(reload, (long)argv[1]));
}
