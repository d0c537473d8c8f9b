/* set.c - `weft set`: shows or changes the policy of a running process. */
#include "commands.h"
#include "process/target.h"

enum { KEY_POLICY = FIRST_OWN_KEY };

struct set_options {
	struct arguments common;
	bool changes;
	unsigned policy;
};

static error_t parse(int key, char *word, struct argp_state *state)
{
	struct set_options *options = state->input;

	if (key == ARGP_KEY_ARG)
		argp_error(state, "unexpected '%s': a policy goes after --policy", word);
	if (key != KEY_POLICY)
		return arguments_parse(&options->common, key, word, state);
	options->policy = parse_choice(word, policy_words, state);
	options->changes = true;
	return 0;
}

static const struct argp parser = {
	.options =
		(const struct argp_option[]){
			PID_OPTION,
			{ .name = "policy",
			  .key = KEY_POLICY,
			  .arg = "auto|virtual|kernel",
			  .doc = "Which threads get kernel threads: those that gain, that must, or all" },
			{ 0 } },
	.parser = parse,
	.args_doc = "-p PID",
	.doc = "Changes the policy of a running process, or without --policy prints it. Each thread "
	       "moves when it next runs. This takes the right to ptrace the process.\v"
	       "Examples:\n"
	       "  weft set -p 1234 --policy kernel\n"
	       "  weft set -p 1234",
};

int set_main(int argc, char **argv)
{
	struct set_options options = { 0 };

	argp_parse(&parser, argc, argv, 0, NULL, &options);
	struct target *target = target_open(options.common.pid);
	const char *before = target_policy(target);

	if (!target_is_active(target))
		error(0, 0, "weft is dormant in process %d, so the policy has no effect yet",
		      target->pid);
	if (!options.changes) {
		printf("policy %s\n", before);
		return EXIT_SUCCESS;
	}
	target_set_policy(target, options.policy);
	printf("policy %s, was %s\n", policy_words[options.policy], before);
	return EXIT_SUCCESS;
}
