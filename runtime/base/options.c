#include "base/options.h"

#include "base/text.h"

enum { LONGEST_WORDS = 1024 };

struct options options;

static bool equal(const char *text, const char *word)
{
	const char *rest = text_after(text, word);

	return rest && !*rest;
}

static bool parse_switch(const char *value, bool *into)
{
	static const char *const words[] = { "0", "1", "no", "yes", "off", "on", "false", "true" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (equal(value, words[i])) {
			*into = i % 2;
			return true;
		}
	}
	return false;
}

static bool parse_carriers(const char *value, struct options *into)
{
	uint64_t count = 0;

	if (!equal(value, "auto") &&
	    (!text_number(&value, 10, &count) || *value || count < 1 || count > MAX_CARRIERS))
		return false;
	into->carriers = count;
	return true;
}

static bool parse_io(const char *value, struct options *into)
{
	if (equal(value, "uring") || equal(value, "io_uring") || equal(value, "io-uring"))
		into->io = IO_URING;
	else if (equal(value, "epoll"))
		into->io = IO_EPOLL;
	else if (equal(value, "auto"))
		into->io = IO_AUTOMATIC;
	else
		return false;
	return true;
}

static bool parse_list(const char *value, struct id_list *into)
{
	struct id_list list = { .given = !equal(value, "all") };

	list.inverted = *value == '!';
	value += list.inverted;
	list.relative = *value == '+';
	value += list.relative;
	if (list.given && !mask_parse(value, &list.ids))
		return false;
	*into = list;
	return true;
}

static bool parse_cpus(const char *value, struct options *into)
{
	return parse_list(value, &into->cpus);
}

static bool parse_nodes(const char *value, struct options *into)
{
	return parse_list(value, &into->nodes);
}

static bool parse_pin(const char *value, struct options *into)
{
	static const char *const words[] = {
		[PIN_NODE] = "node", [PIN_CPU] = "cpu", [PIN_NONE] = "none"
	};

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (equal(value, words[i])) {
			into->pin = i;
			return true;
		}
	}
	return false;
}

const char *const policy_names[] = {
	[POLICY_AUTOMATIC] = "auto", [POLICY_VIRTUAL] = "virtual", [POLICY_KERNEL] = "kernel"
};

static bool parse_policy(const char *value, struct options *into)
{
	for (size_t i = 0; i < ARRAY_SIZE(policy_names); i++) {
		if (equal(value, policy_names[i])) {
			STORE(&into->policy, i, relaxed);
			return true;
		}
	}
	return false;
}

static bool parse_max_threads(const char *value, struct options *into)
{
	enum { MOST = 1000000000 };
	uint64_t count = equal(value, "unlimited") ? UNLIMITED_THREADS : 0;

	if (!count && !equal(value, "auto")) {
		if (!text_number(&value, 10, &count) || count < 1 || count > MOST)
			return false;
		value = mask_skip_blanks(value);
		count *= equal(value, "k") ? 1000 : equal(value, "m") ? 1000000 : !*value;
		if (count < 1 || count > MOST)
			return false;
	}
	into->max_threads = count;
	return true;
}

static bool parse_require(const char *value, struct options *into)
{
	return parse_switch(value, &into->require);
}

static bool parse_stats(const char *value, struct options *into)
{
	return parse_switch(value, &into->stats);
}

static bool parse_verbose(const char *value, struct options *into)
{
	return parse_switch(value, &into->verbose);
}

static bool parse_chaos(const char *value, struct options *into)
{
	return parse_switch(value, &into->chaos);
}

#define LIST_VALUES "a list of numbers below 4096, such as 0-3,8 or !4 or +0-1, or all"
#define SWITCH_VALUES "1 or 0 (or yes, no, on, off, true, false)"

const struct option_spec option_specs[] = {
	{ "carriers", 0, "WEFT_CARRIERS", "N",
	  "kernel threads that run the program's threads (default: one per usable CPU)",
	  "a number from 1 to 1024, or auto", parse_carriers },
	{ "cpus", 0, "WEFT_CPUS", "LIST", "run only on these CPUs, such as 0-3,8", LIST_VALUES,
	  parse_cpus },
	{ "nodes", 0, "WEFT_NODES", "LIST", "run only on the CPUs of these NUMA nodes", LIST_VALUES,
	  parse_nodes },
	{ "pin", 0, "WEFT_PIN", "node|cpu|none", "what each carrier is pinned to (default: node)",
	  "node, cpu or none", parse_pin },
	{ "policy", 0, "WEFT_POLICY", "auto|virtual|kernel",
	  "which threads get kernel threads: those that gain (default), that must, or all",
	  "auto, virtual or kernel", parse_policy },
	{ "max-threads", 0, "WEFT_MAX_THREADS", "N",
	  "most threads at a time (default: pids.max or ulimit -u, where somebody has set one)",
	  "a number from 1 to 1000m (k is 1000, m is 1000k), unlimited or auto",
	  parse_max_threads },
	{ "io", 0, "WEFT_IO", "uring|epoll",
	  "I/O back end (default: uring, or epoll where io_uring is refused)",
	  "uring, epoll or auto", parse_io },
	{ "only", 0, "WEFT_ONLY", "PATTERNS",
	  "give virtual threads only to programs with these names, such as 'java,python3*'", NULL,
	  NULL },
	{ "except", 0, "WEFT_EXCEPT", "PATTERNS",
	  "leave programs with these names on kernel threads", NULL, NULL },
	{ "require", 0, "WEFT_REQUIRE", NULL, "fail rather than run on kernel threads",
	  SWITCH_VALUES, parse_require },
	{ "stats", 0, "WEFT_STATS", NULL, "print counters on stderr at exit", SWITCH_VALUES,
	  parse_stats },
	{ "verbose", 'v', "WEFT_VERBOSE", NULL, "say on stderr what weft decides", SWITCH_VALUES,
	  parse_verbose },
	{ "chaos", 0, "WEFT_CHAOS", NULL, "preempt, steal and move threads often, to find races",
	  SWITCH_VALUES, parse_chaos },
};
const size_t option_count = ARRAY_SIZE(option_specs);

bool option_is_unset(const char *value)
{
	return !value || !*mask_skip_blanks(value);
}

bool option_parse(const struct option_spec *spec, const char *value, struct options *into)
{
	char plain[LONGEST_WORDS];

	if (!spec->parse)
		return true;
	value = mask_skip_blanks(value);
	size_t length = strlen(value);

	while (length && mask_is_blank(value[length - 1]))
		length--;
	if (length >= sizeof(plain)) /* only a list is so long, and it needs no tidying */
		return spec->parse(value, into);
	for (size_t i = 0; i < length; i++)
		plain[i] = (char)(value[i] >= 'A' && value[i] <= 'Z' ? value[i] - 'A' + 'a' :
								       value[i]);
	plain[length] = '\0';
	return spec->parse(plain, into);
}

const char *environment_find(char **environment, const char *name)
{
	for (; environment && *environment; environment++) {
		const char *rest = text_after(*environment, name);

		if (rest && *rest == '=')
			return rest + 1;
	}
	return NULL;
}

void options_import(char **environment)
{
	for (const struct option_spec *spec = option_specs; spec < option_specs + option_count;
	     spec++) {
		const char *value = environment_find(environment, spec->variable);

		if (!option_is_unset(value) && !option_parse(spec, value, &options))
			say("ignoring %s='%s': expected %s", spec->variable, value, spec->expected);
	}
}

/* The entries stay, since some programs find the auxiliary vector by counting them. */
void options_retire_relative(char **environment)
{
	static char no_cpus[] = "WEFT_CPUS=", no_nodes[] = "WEFT_NODES=";

	for (; environment && *environment; environment++) {
		if (options.cpus.relative && text_after(*environment, no_cpus))
			*environment = no_cpus;
		if (options.nodes.relative && text_after(*environment, no_nodes))
			*environment = no_nodes;
	}
}
