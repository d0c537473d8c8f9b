#include "common/arguments.h"

#include <stdio.h>

static uint64_t parse_count(const char *word, const char *what, uint64_t most,
			    struct argp_state *state)
{
	g_autofree char *text = g_strstrip(g_strdup(word));
	guint64 value = 0;

	if (!g_ascii_string_to_unsigned(text, 10, 1, most, &value, NULL))
		argp_error(state, "bad %s '%s': expected a number from 1 to %lu", what, word, most);
	return value;
}

int64_t parse_duration(const char *word, int64_t default_unit, struct argp_state *state)
{
	const struct {
		const char *name;
		int64_t ns;
	} units[] = { { "", default_unit },  { "ns", 1 },
		      { "us", MICROSECOND }, { "µs", MICROSECOND },
		      { "ms", MILLISECOND }, { "s", SECOND },
		      { "m", 60 * SECOND },  { "min", 60 * SECOND },
		      { "h", 3600 * SECOND } };
	g_autofree char *text = g_strstrip(g_strdup(word));
	char *unit;
	double number = g_ascii_strtod(text, &unit);

	g_strchug(unit);
	for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
		double ns = number * (double)units[i].ns;

		if (!g_ascii_strcasecmp(unit, units[i].name) && ns >= MICROSECOND &&
		    ns <= 86400.0 * SECOND)
			return (int64_t)ns;
	}
	argp_error(state, "bad time '%s': expected from 1us to 24h, as in 600us, 10ms or 2s", word);
	return 0;
}

unsigned parse_choice(const char *word, const char *const *choices, struct argp_state *state)
{
	g_autofree char *text = g_strstrip(g_strdup(word));
	g_autofree char *all = g_strjoinv(", ", (char **)choices);

	for (unsigned i = 0; choices[i]; i++)
		if (!g_ascii_strcasecmp(text, choices[i]))
			return i;
	argp_error(state, "'%s' is none of: %s", word, all);
	return 0;
}

static void parse_word(struct arguments *into, const char *word, struct argp_state *state)
{
	if (into->count) {
		argp_error(state, "unexpected '%s'", word);
	} else if (into->interval) {
		into->count = parse_count(word, "count", UINT32_MAX, state);
	} else {
		into->interval = parse_duration(word, SECOND, state);
		if (into->interval < 10 * MILLISECOND)
			argp_error(state, "bad interval '%s': the shortest is 10ms", word);
	}
}

error_t arguments_parse(struct arguments *into, int key, char *word, struct argp_state *state)
{
	switch (key) {
	case 'p':
		into->pid = (pid_t)parse_count(word, "pid", INT32_MAX, state);
		return 0;
	case KEY_JSON:
		into->json = true;
		return 0;
	case ARGP_KEY_ARG:
		parse_word(into, word, state);
		return 0;
	case ARGP_KEY_END:
		if (!into->pid)
			argp_error(state, "which process? Give -p PID");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

void die(const char *format, ...)
{
	va_list values;

	va_start(values, format);
	char *message = g_strdup_vprintf(format, values);

	va_end(values);
	error(0, 0, "%s", message);
	exit(EXIT_FAILURE);
}

void flush_output(void)
{
	if (fflush(stdout) || ferror(stdout))
		die("cannot write the output: %s", g_strerror(errno));
}

int64_t monotonic_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return time_from_timespec(now);
}
