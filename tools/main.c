/* main.c - the `weft` command: finds the subcommand. */
#include <stdio.h>
#include <string.h>

#include "command.h"

extern const struct command first_command[] __asm__("__start_weft_commands");
extern const struct command end_of_commands[] __asm__("__stop_weft_commands");

int main(int argc, char **argv)
{
	char name[32];

	for (const struct command *c = first_command; argc > 1 && c < end_of_commands; c++) {
		if (!strcmp(argv[1], c->name)) {
			snprintf(name, sizeof(name), "weft %s", c->name);
			argv[1] = name;
			return c->main(argc - 1, argv + 1);
		}
	}
	fprintf(stderr, "usage: weft COMMAND [OPTION...]\n");
	return EXIT_USAGE;
}
