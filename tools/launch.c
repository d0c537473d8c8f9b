#include "launch.h"

#include <error.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/options.h"
#include "base/text.h"
#include "command.h"
#include "numa/placement.h"
#include "program.h"

enum { FIRST_LONG_KEY = 0x4000 };

static int key_of(size_t index)
{
	return option_specs[index].letter ?: FIRST_LONG_KEY + (int)index;
}

static void set_variable(const char *name, const char *value)
{
	if (setenv(name, value, 1))
		error(EXIT_CANNOT_LAUNCH, errno, "cannot set %s", name);
}

static void check_variables(const struct argp_state *state)
{
	for (const struct option_spec *spec = option_specs; spec < option_specs + option_count;
	     spec++) {
		const char *value = getenv(spec->variable);

		if (!option_is_unset(value) && !option_parse(spec, value, &options))
			argp_error(state, "bad %s '%s': expected %s", spec->variable, value,
				   spec->expected);
	}
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	if (key == ARGP_KEY_SUCCESS)
		check_variables(state);
	for (size_t i = 0; i < option_count; i++) {
		const struct option_spec *spec = &option_specs[i];

		if (key != key_of(i))
			continue;
		if (!option_parse(spec, value ?: "1", &options))
			argp_error(state, "bad --%s '%s': expected %s", spec->name, value,
				   spec->expected);
		set_variable(spec->variable, value ?: "1");
		return 0;
	}
	return ARGP_ERR_UNKNOWN;
}

__attribute__((format(printf, 1, 2))) static char *printed(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	if (vasprintf(&text, format, args) < 0)
		error(EXIT_CANNOT_LAUNCH, errno, "cannot build the command's environment");
	va_end(args);
	return text;
}

const struct argp *launch_options(void)
{
	static struct argp parser = { .parser = parse_option };

	if (parser.options)
		return &parser;
	struct argp_option *rows = calloc(option_count + 1, sizeof(*rows));

	if (!rows)
		error(EXIT_CANNOT_LAUNCH, errno, "cannot list the options");
	for (size_t i = 0; i < option_count; i++)
		rows[i] = (struct argp_option){
			.name = option_specs[i].name,
			.key = key_of(i),
			.arg = option_specs[i].argument,
			.doc = printed("%s [%s]", option_specs[i].help, option_specs[i].variable),
		};
	parser.options = rows;
	return &parser;
}

/* Looks relative to this executable, so that an installed tree can be moved. */
static bool find_library(char path[PATH_MAX])
{
	static const char *const folders[] = { "../runtime", WEFT_LIBDIR_FROM_BINDIR };
	char self[PATH_MAX];

	if (!realpath("/proc/self/exe", self)) {
		error(0, errno, "cannot find the runtime: /proc/self/exe");
		return false;
	}
	*strrchr(self, '/') = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		char *guess = printed("%s/%s/" WEFT_LIBRARY_NAME, self, folders[i]);
		bool found = realpath(guess, path) && access(path, R_OK) == 0;

		free(guess);
		if (found)
			return true;
	}
	error(0, 0, "cannot find " WEFT_LIBRARY_NAME " in %s/" WEFT_LIBDIR_FROM_BINDIR, self);
	return false;
}

/* The entries of LD_PRELOAD but for copies of the runtime, each with a colon after it. */
static char *other_preloads(void)
{
	char *old = printed("%s", getenv("LD_PRELOAD") ?: ""), *rest = old,
	     *list = printed("%s", "");

	for (const char *entry; (entry = strsep(&rest, ": "));) {
		if (!*entry || strncmp(basename(entry), "libweft.so", strlen("libweft.so")) == 0)
			continue;
		char *longer = printed("%s%s:", list, entry);

		free(list);
		list = longer;
	}
	free(old);
	return list;
}

/* Comes after what is preloaded already, which may need to be first (a sanitizer) or wrap the same
 * symbols. A second copy of the runtime would fight the first, so any other is dropped. */
static void append_to_preload(const char *library)
{
	char *list = other_preloads(), *whole = printed("%s%s", list, library);

	set_variable("LD_PRELOAD", whole);
	free(whole);
	free(list);
}

void drop_preloaded_runtime(void)
{
	char *list = other_preloads();

	if (*list) {
		*strrchr(list, ':') = '\0';
		set_variable("LD_PRELOAD", list);
	} else {
		unsetenv("LD_PRELOAD");
	}
	free(list);
}

static bool preload_runtime(void)
{
	char library[PATH_MAX], pid[16];

	if (!find_library(library))
		return false;
	if (strpbrk(library, ":;")) {
		error(0, 0, "cannot preload %s: the loader takes no ':' or ';' in a path", library);
		return false;
	}
	if (options.verbose)
		say("preloading %s", library);
	if (strchr(library, ' ')) {
		/* LD_PRELOAD splits at blanks; the search path does not. */
		const char *old = getenv("LD_LIBRARY_PATH") ?: "";
		char *name = strrchr(library, '/') + 1;
		char *search =
			printed("%s%s%.*s", old, *old ? ":" : "", (int)(name - library), library);

		set_variable("LD_LIBRARY_PATH", search);
		free(search);
		append_to_preload(name);
	} else {
		append_to_preload(library);
	}
	snprintf(pid, sizeof(pid), "%d", getpid());
	set_variable("WEFT_RUN_PID", pid);
	return true;
}

/* The affinity is inherited, and the command may change it, so the variables have done their job.
 */
static bool confine(void)
{
	char wrong[PLACEMENT_ERROR_BYTES];

	if (!placement_confine(&options, wrong)) {
		error(0, 0, "%s", wrong);
		return false;
	}
	unsetenv("WEFT_CPUS");
	unsetenv("WEFT_NODES");
	return true;
}

int launch(char **command)
{
	const struct option_spec *spec = option_specs;
	const char *obstacle = program_obstacle(command[0]);

	for (; spec < option_specs + option_count; spec++)
		option_parse(spec, getenv(spec->variable) ?: "", &options);
	if (!confine())
		return EXIT_USAGE;
	stderr_note(getenv("JOURNAL_STREAM"));
	if (obstacle) {
		if (stderr_takes_messages())
			error(0, 0, "%s %s, which no preload can reach%s", command[0], obstacle,
			      options.require ? "" : ": running it on kernel threads");
		if (options.require)
			return EXIT_CANNOT_LAUNCH;
	} else if (!preload_runtime()) {
		return EXIT_CANNOT_LAUNCH;
	}
	execvp(command[0], command);

	int cause = errno;

	error(0, cause, "cannot run '%s'", command[0]);
	return cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
}
