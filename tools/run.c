/* run.c - `weft run`: execs a command with the runtime preloaded. */
#include "command.h"
#include "launch.h"

static error_t take_command(int key, char *word __attribute__((unused)), struct argp_state *state)
{
	char ***command = state->input;

	if (key == ARGP_KEY_NO_ARGS)
		argp_error(state, "no command to run");
	if (key != ARGP_KEY_ARGS)
		return ARGP_ERR_UNKNOWN;
	*command = state->argv + state->next;
	return 0;
}

static int run_main(int argc, char **argv)
{
	const struct argp_child children[] = { { .argp = launch_options() }, { 0 } };
	const struct argp parser = {
		.parser = take_command,
		.args_doc = "[--] COMMAND [ARGUMENT...]",
		.doc = "Runs COMMAND with its threads as virtual threads. The pid, signals and exit "
		       "status are the command's own. Each option is also the variable in brackets.\v"
		       "Examples:\n"
		       "  weft run -- mariadbd --datadir=/srv/db\n"
		       "  weft run --carriers 4 --stats -- pigz -p 64 big.tar\n\n"
		       "weft itself exits with 2 for a wrong option, 125 if it cannot provide virtual "
		       "threads under --require, 126 if COMMAND cannot be run and 127 if it is not found.",
		.children = children,
	};
	char **command = NULL;

	/* In order, so that all after the command's name is the command's. */
	if (argp_parse(&parser, argc, argv, ARGP_IN_ORDER, NULL, &command))
		return EXIT_USAGE;
	return launch(command);
}

COMMAND(run, "run a program with its threads as virtual threads", run_main);
