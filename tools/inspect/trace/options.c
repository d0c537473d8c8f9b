#include "trace/options.h"

#include <fnmatch.h>

#include "trace/session.h"

enum { KEY_NATIVE = FIRST_OWN_KEY, KEY_PER, KEY_SAMPLE, KEY_FORMAT, KEY_THREAD, KEY_IDLE };
enum { USUAL_FREQUENCY = 99, HIGHEST_FREQUENCY = 10000 };

static const struct view *const views[] = { &cpu_view,	   &locks_view,	   &syscalls_view,
					    &latency_view, &switches_view, &offcpu_view,
					    &stalls_view,  &timeline_view };

static const struct view *parse_view(const char *word, struct argp_state *state)
{
	const char *names[G_N_ELEMENTS(views) + 1] = { NULL };

	for (size_t i = 0; i < G_N_ELEMENTS(views); i++)
		names[i] = views[i]->name;
	return views[parse_choice(word, names, state)];
}

static uint64_t parse_frequency(const char *word, struct argp_state *state)
{
	g_autofree char *text = g_ascii_strdown(word, -1);
	guint64 value = 0;

	if (g_str_has_suffix(g_strstrip(text), "hz"))
		text[strlen(text) - 2] = '\0';
	if (!g_ascii_string_to_unsigned(g_strchomp(text), 10, 1, HIGHEST_FREQUENCY, &value, NULL))
		argp_error(state, "bad frequency '%s': expected from 1 to %d Hz", word,
			   HIGHEST_FREQUENCY);
	return value;
}

static void add_threads(struct trace_options *options, const char *word, struct argp_state *state)
{
	g_auto(GStrv) parts = g_strsplit(word, ",", -1);
	unsigned added = 0;

	options->threads = options->threads ?: g_ptr_array_new();
	for (char **part = parts; *part; part++) {
		if (!*g_strstrip(*part))
			continue;
		g_ptr_array_add(options->threads, g_strdup(*part));
		added++;
	}
	if (!added)
		argp_error(state, "--thread takes ids or names, as in 1234,'worker*'");
}

/* The kernel keeps only the start of a long name. */
static bool matches_name(const char *pattern, const char *name)
{
	return !strncmp(pattern, name, NAME_BYTES - 1) || !fnmatch(pattern, name, 0);
}

bool is_chosen_thread(const struct trace_options *options, const struct event *event)
{
	char name[NAME_BYTES + 1] = "", id[NAME_BYTES];

	if (!options->threads)
		return true;
	memcpy(name, event->name, NAME_BYTES);
	g_snprintf(id, sizeof(id), "%u", event->id);
	for (unsigned i = 0; i < options->threads->len; i++)
		if (!strcmp(options->threads->pdata[i], id) ||
		    matches_name(options->threads->pdata[i], name))
			return true;
	return false;
}

static enum trace_format format_for(const char *path)
{
	g_autofree char *name = g_ascii_strdown(path, -1);

	if (g_regex_match_simple("\\.(pb\\.gz|pb|pprof|prof)(\\.gz)?$", name, 0, 0))
		return FORMAT_PPROF;
	if (g_regex_match_simple("\\.html?$", name, 0, 0))
		return FORMAT_HTML;
	return g_str_has_suffix(name, ".svg") ? FORMAT_SVG : FORMAT_FOLDED;
}

static void settle_output(struct trace_options *options, struct argp_state *state)
{
	if (options->output && !options->format && options->view->takes & TAKES_FORMAT)
		options->format = format_for(options->output);
	if (!options->output && options->format > FORMAT_FOLDED)
		options->output = "-";
	bool takes_stdout = options->output ? !strcmp(options->output, "-") : options->format;

	if (takes_stdout && options->common.json)
		argp_error(state, "--json needs stdout: give the other output a file with -o FILE");
	if (takes_stdout && options->format == FORMAT_PPROF && isatty(STDOUT_FILENO))
		argp_error(state, "pprof is not for a terminal: give -o FILE");
}

static const char *stray_option(const struct trace_options *options)
{
	const struct {
		bool is_given;
		unsigned needs;
		const char *name;
	} all[] = {
		{ options->grouping, TAKES_THREADS_APART | TAKES_GROUPING, "per" },
		{ options->grouping == GROUP_CARRIER, TAKES_GROUPING, "per carrier" },
		{ options->grouping == GROUP_NODE, TAKES_GROUPING, "per node" },
		{ options->sample, TAKES_SAMPLE, "sample" },
		{ options->threshold, TAKES_THRESHOLD, "threshold" },
		{ options->output, TAKES_OUTPUT | TAKES_FORMAT, "output" },
		{ options->format, TAKES_FORMAT, "format" },
		{ options->frequency, TAKES_FREQUENCY, "frequency" },
		{ options->threads, TAKES_THREAD, "thread" },
		{ options->idle, TAKES_IDLE, "idle" },
		{ options->native, WORKS_NATIVELY, "native" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(all); i++)
		if (all[i].is_given && !(options->view->takes & all[i].needs))
			return all[i].name;
	return NULL;
}

static void check_options(struct trace_options *options, struct argp_state *state)
{
	const struct view *view = options->view;

	if (!view) {
		argp_error(state, "which view? cpu, locks, syscalls, latency, switches, offcpu, "
				  "stalls or timeline");
		return;
	}
	if (stray_option(options))
		argp_error(state, "the %s view does not take --%s", view->name,
			   stray_option(options));
	if (!options->common.pid == !options->command)
		argp_error(state, "give either -p PID or -- COMMAND");
	if (options->native && !options->command)
		argp_error(state, "--native is for a COMMAND");
	if (options->threshold && options->threshold < view->least_threshold)
		argp_error(state, "the lowest threshold is %s",
			   duration_text((double)view->least_threshold).text);
	settle_output(options, state);
	options->grouping = options->grouping ?: view->default_grouping;
	options->threshold = options->threshold ?: view->default_threshold;
	if (view->takes & TAKES_FREQUENCY)
		options->frequency = options->frequency ?: USUAL_FREQUENCY;
}

static error_t parse(int key, char *word, struct argp_state *state)
{
	static const char *const groupings[] = { "thread", "carrier", "node", NULL };
	static const char *const formats[] = { "folded", "pprof", "svg", "html", NULL };
	struct trace_options *options = state->input;

	if (key == 'T')
		options->timestamps = true;
	else if (key == 'v')
		options->verbose = true;
	else if (key == KEY_NATIVE)
		options->native = true;
	else if (key == KEY_SAMPLE)
		options->sample = true;
	else if (key == KEY_IDLE)
		options->idle = true;
	else if (key == KEY_PER)
		options->grouping = GROUP_THREAD + parse_choice(word, groupings, state);
	else if (key == KEY_FORMAT)
		options->format = FORMAT_FOLDED + parse_choice(word, formats, state);
	else if (key == KEY_THREAD)
		add_threads(options, word, state);
	else if (key == 'F')
		options->frequency = parse_frequency(word, state);
	else if (key == 't')
		options->threshold = parse_duration(word, MILLISECOND, state);
	else if (key == 'o')
		options->output = word;
	else if (key == ARGP_KEY_ARG && !options->view)
		options->view = parse_view(word, state);
	else if (key == ARGP_KEY_END)
		check_options(options, state);
	else
		return arguments_parse(&options->common, key, word, state);
	return 0;
}

static const struct argp_option option_rows[] = {
	PID_OPTION,
	JSON_OPTION,
	{ "native", KEY_NATIVE, NULL, 0, "Run COMMAND on kernel threads, to compare", 0 },
	{ "per", KEY_PER, "thread|carrier|node", 0,
	  "Keep each apart. Only latency and switches take carrier and node", 0 },
	{ "sample", KEY_SAMPLE, NULL, 0,
	  "latency, switches, offcpu: estimate from a sample, cheaply", 0 },
	{ "threshold", 't', "TIME", 0,
	  "stalls, offcpu, syscalls: the shortest that counts (1ms, 100us, any)", 0 },
	{ "thread", KEY_THREAD, "LIST", 0,
	  "cpu, syscalls: only threads with these ids or names, in which * matches anything. "
	  "syscalls then prints each call",
	  0 },
	{ "frequency", 'F', "HZ", 0, "cpu: samples a second on each CPU (99)", 0 },
	{ "idle", KEY_IDLE, NULL, 0, "locks: also show waits for conditions and events", 0 },
	{ "format", KEY_FORMAT, "folded|pprof|svg|html", 0,
	  "cpu, locks, syscalls, offcpu: write stacks so. svg and html are a flame graph", 0 },
	{ "output", 'o', "FILE", 0,
	  "Write the stacks there, in the format that its ending suggests, or the timeline "
	  "(weft-timeline.json). - is stdout",
	  0 },
	{ "timestamp", 'T', NULL, 0, "Print the time with each interval", 0 },
	{ "verbose", 'v', NULL, 0, "Show libbpf's messages", 0 },
	{ 0 },
};

static const struct argp parser = {
	.options = option_rows,
	.parser = parse,
	.args_doc = "VIEW -p PID [INTERVAL [COUNT]]\nVIEW [INTERVAL [COUNT]] -- COMMAND...",
	.doc = "Traces a process and its children with eBPF. Without an interval it prints once: on "
	       "Ctrl-C, or when they have ended. It needs root, or CAP_BPF, CAP_PERFMON and the right "
	       "to ptrace.\n\n"
	       "  cpu       where CPU time goes, as folded stacks in microseconds\n"
	       "  locks     who waits for which lock and who held it, likewise\n"
	       "  syscalls  the program's calls, with their files, routes and times\n"
	       "  latency   time from ready to running, in weft's queues and the kernel's\n"
	       "  switches  virtual and kernel switches by reason, and the busiest threads\n"
	       "  offcpu    where threads wait, as folded stacks in microseconds\n"
	       "  stalls    threads that hold a carrier for long, and why\n"
	       "  timeline  a file for Perfetto, with a track for each carrier\v"
	       "Examples:\n"
	       "  weft trace cpu -p 1234 10 1 -o cpu.svg\n"
	       "  weft trace locks -p 1234 10 1 -o locks.pb.gz\n"
	       "  weft trace syscalls -p 1234 --thread 'worker*' --threshold 10ms\n"
	       "  weft trace latency -p 1234 1 5\n"
	       "  weft trace switches --json -- pigz -p 64 big.tar\n"
	       "  weft trace stalls -p 1234 --threshold 5ms",
};

void trace_options_parse(struct trace_options *options, int argc, char **argv)
{
	int own = 1;

	while (own < argc && strcmp(argv[own], "--") != 0)
		own++;
	*options = (struct trace_options){ .command = own + 1 < argc ? argv + own + 1 : NULL };
	argp_parse(&parser, own, argv, 0, NULL, options);
}
