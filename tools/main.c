/* main.c - the `weft` command: finds the subcommand. */
#include <argp.h>
#include <errno.h>
#include <error.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"

extern const struct command first_command[] __asm__("__start_weft_commands");
extern const struct command end_of_commands[] __asm__("__stop_weft_commands");

const char *argp_program_version = "weft " WEFT_PACKAGE_VERSION;

static void print_usage(FILE *to)
{
	fputs("Usage: weft COMMAND [OPTION...]\n"
	      "Runs a program's threads as virtual threads, and looks inside them.\n\n",
	      to);
	for (const struct command *c = first_command; c < end_of_commands; c++)
		fprintf(to, "  %-10s %s\n", c->name, c->summary);
	fputs("\n`weft COMMAND --help` explains a command. `weft --version` prints the version.\n",
	      to);
}

static int dispatch(int argc, char **argv)
{
	static char title[32];

	for (const struct command *c = first_command; c < end_of_commands; c++) {
		if (strcasecmp(argv[0], c->name) == 0) {
			snprintf(title, sizeof(title), "weft %s", c->name);
			program_invocation_name = program_invocation_short_name = argv[0] = title;
			return c->main(argc, argv);
		}
	}
	error(0, 0, "unknown command '%s': `weft --help` lists them", argv[0]);
	return EXIT_USAGE;
}

static bool is_one_of(const char *word, const char *a, const char *b, const char *c)
{
	return strcmp(word, a) == 0 || strcmp(word, b) == 0 || strcmp(word, c) == 0;
}

int main(int argc, char **argv)
{
	program_invocation_name = "weft";
	argp_err_exit_status = EXIT_USAGE;
	if (argc < 2) {
		print_usage(stderr);
		return EXIT_USAGE;
	}
	if (is_one_of(argv[1], "--version", "-V", "version"))
		return puts(argp_program_version) < 0;
	if (!is_one_of(argv[1], "--help", "-h", "help"))
		return dispatch(argc - 1, argv + 1);
	if (argc > 2)
		return dispatch(2, (char *[]){ argv[2], "--help", NULL });
	print_usage(stdout);
	return EXIT_SUCCESS;
}
