/* command.h - a subcommand of `weft`.
 * Each registers itself, so the set depends on what is built. */
#pragma once

enum { EXIT_USAGE = 2 };

struct command {
	const char *name;
	const char *summary;
	/* argv[0] is "weft NAME". Returns the exit status. argp exits with EXIT_USAGE, and error()
	 * prefixes "weft NAME". */
	int (*main)(int argc, char **argv);
};

#define COMMAND(name, summary, main)                           \
	static const struct command command_##name             \
		__attribute__((used, section("weft_commands"), \
			       aligned(sizeof(void *)))) = { #name, summary, main }
