/* main.c - weft-inspect WEFT LIBRARY "weft COMMAND" [ARGUMENT...], as forward.c runs it. */
#include <locale.h>

#include "../command.h"
#include "commands.h"
#include "common/arguments.h"

const char *weft_program, *weft_library;

#ifndef WEFT_HAS_BPF
int trace_main(int argc G_GNUC_UNUSED, char **argv G_GNUC_UNUSED)
{
	die("this weft was built without eBPF: configure it with -Dbpf=enabled");
}
#endif

static const struct command commands[] = {
	{ .name = "weft advise", .main = advise_main },
	{ .name = "weft core", .main = core_main },
	{ .name = "weft dump", .main = dump_main },
	{ .name = "weft set", .main = set_main },
	{ .name = "weft stat", .main = stat_main },
	{ .name = "weft top", .main = top_main },
	{ .name = "weft trace", .main = trace_main },
	{ .name = "weft why", .main = why_main },
	{ .name = "weft nodes", .main = nodes_main },
	{ .name = "weft trial", .main = trial_main },
};

int main(int argc, char **argv)
{
	setlocale(LC_CTYPE, "");
	argp_err_exit_status = EXIT_USAGE;
	for (size_t i = 0; argc > 3 && i < G_N_ELEMENTS(commands); i++) {
		if (strcmp(argv[3], commands[i].name) != 0)
			continue;
		weft_program = argv[1];
		weft_library = argv[2];
		program_invocation_name = program_invocation_short_name = argv[3];
		int status = commands[i].main(argc - 3, argv + 3);

		flush_output();
		return status;
	}
	error(0, 0, "this is a part of `weft`, which runs it");
	return EXIT_USAGE;
}
