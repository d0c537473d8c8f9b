/* trace.c - `weft trace`: the command line, the traced command, and the round of intervals. */
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "commands.h"
#include "process/target.h"
#include "trace/session.h"

#define POLL_SPAN (10 * MILLISECOND)

enum { KEY_NATIVE = FIRST_OWN_KEY, KEY_PER, KEY_SAMPLE, EXIT_CANNOT_EXECUTE = 126 };

static const struct view *const views[] = { &latency_view, &switches_view, &offcpu_view,
					    &stalls_view, &timeline_view };
static volatile sig_atomic_t interrupted;

static const struct view *parse_view(const char *word, struct argp_state *state)
{
	const char *names[G_N_ELEMENTS(views) + 1] = { NULL };

	for (size_t i = 0; i < G_N_ELEMENTS(views); i++)
		names[i] = views[i]->name;
	return views[parse_choice(word, names, state)];
}

static void check_options(struct trace_options *options, struct argp_state *state)
{
	const struct view *view = options->view;

	if (!view) {
		argp_error(state, "which view? latency, switches, offcpu, stalls or timeline");
		return;
	}
	const char *stray = options->grouping && !(view->takes & TAKES_GROUPING)   ? "per" :
			    options->sample && !(view->takes & TAKES_SAMPLE)	   ? "sample" :
			    options->threshold && !(view->takes & TAKES_THRESHOLD) ? "threshold" :
			    options->output && !(view->takes & TAKES_OUTPUT)	   ? "output" :
			    options->native && !view->works_natively		   ? "native" :
										     NULL;

	if (stray)
		argp_error(state, "the %s view does not take --%s", view->name, stray);
	if (!options->common.pid == !options->command)
		argp_error(state, "give either -p PID or -- COMMAND");
	if (options->native && !options->command)
		argp_error(state, "--native is for a COMMAND");
	if (options->threshold && options->threshold < view->least_threshold)
		argp_error(state, "the lowest threshold is %s",
			   duration_text((double)view->least_threshold).text);
	options->grouping = options->grouping ?: view->default_grouping;
	options->threshold = options->threshold ?: view->default_threshold;
}

static error_t parse(int key, char *word, struct argp_state *state)
{
	static const char *const groupings[] = { "thread", "carrier", "node", NULL };
	struct trace_options *options = state->input;

	options->timestamps |= key == 'T';
	options->verbose |= key == 'v';
	options->native |= key == KEY_NATIVE;
	options->sample |= key == KEY_SAMPLE;
	if (key == KEY_PER)
		options->grouping = GROUP_THREAD + parse_choice(word, groupings, state);
	else if (key == 't')
		options->threshold = parse_duration(word, MILLISECOND, state);
	else if (key == 'o')
		options->output = word;
	else if (key == ARGP_KEY_ARG && !options->view)
		options->view = parse_view(word, state);
	else if (key == ARGP_KEY_END)
		check_options(options, state);
	else if (key != 'T' && key != 'v' && key != KEY_NATIVE && key != KEY_SAMPLE)
		return arguments_parse(&options->common, key, word, state);
	return 0;
}

static const struct argp_option option_rows[] = {
	PID_OPTION,
	JSON_OPTION,
	{ "native", KEY_NATIVE, NULL, 0, "Run COMMAND on kernel threads, to compare", 0 },
	{ "per", KEY_PER, "WHAT", 0, "latency, switches: per thread, carrier or node", 0 },
	{ "sample", KEY_SAMPLE, NULL, 0,
	  "latency, switches, offcpu: estimate from a sample, cheaply", 0 },
	{ "threshold", 't', "TIME", 0, "stalls, offcpu: the shortest that counts (1ms, 100us)", 0 },
	{ "output", 'o', "FILE", 0, "timeline: the file to write (weft-timeline.json)", 0 },
	{ "timestamp", 'T', NULL, 0, "Print the time with each interval", 0 },
	{ "verbose", 'v', NULL, 0, "Show libbpf's messages", 0 },
	{ 0 },
};

static const struct argp parser = {
	.options = option_rows,
	.parser = parse,
	.args_doc = "VIEW -p PID [INTERVAL [COUNT]]\nVIEW [INTERVAL [COUNT]] -- COMMAND...",
	.doc = "Traces a process and its children with eBPF. Without an interval it prints once: on "
	       "Ctrl-C, or when they have ended. It needs root, or CAP_BPF and CAP_PERFMON.\n\n"
	       "  latency   time from ready to running, in weft's queues and the kernel's\n"
	       "  switches  virtual and kernel switches by reason, and the busiest threads\n"
	       "  offcpu    where threads wait, as folded stacks in microseconds\n"
	       "  stalls    threads that hold a carrier for long, and why\n"
	       "  timeline  a file for Perfetto, with a track for each carrier\v"
	       "Examples:\n"
	       "  weft trace latency -p 1234 1 5\n"
	       "  weft trace switches --json -- pigz -p 64 big.tar\n"
	       "  weft trace offcpu -p 1234 10 1 | flamegraph.pl > waits.svg\n"
	       "  weft trace stalls -p 1234 --threshold 5ms",
};

/* The command waits at a gate until the probes are attached. Returns the gate's handle. */
static int start_command(const struct trace_options *options, pid_t *pid)
{
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
	int gate[2];
	char go;

	if (!options->native)
		g_strv_builder_add_many(builder, weft_program, "run", "--", NULL);
	g_strv_builder_addv(builder, (const char **)options->command);
	g_auto(GStrv) words = g_strv_builder_end(builder);

	if (pipe2(gate, O_CLOEXEC) || (*pid = fork()) < 0)
		die("cannot start the command: %s", g_strerror(errno));
	close(gate[*pid ? 0 : 1]);
	if (*pid)
		return gate[1];
	if (read(gate[0], &go, 1) != 1)
		_exit(EXIT_FAILURE);
	execvp(words[0], words);
	int cause = errno;

	error(0, cause, "cannot run '%s'", words[0]);
	_exit(EXIT_CANNOT_EXECUTE + (cause == ENOENT));
}

/* A command that outlasts the trace is asked to end, and that is not its failure. */
static int finish_command(pid_t pid, bool ended)
{
	int status = 0;

	if (!ended)
		kill(pid, SIGTERM);
	if (waitpid(pid, &status, 0) < 0)
		die("cannot wait for the command: %s", g_strerror(errno));
	if (WIFEXITED(status))
		return WEXITSTATUS(status);
	return !ended && WTERMSIG(status) == SIGTERM ? EXIT_SUCCESS : 128 + WTERMSIG(status);
}

static void report(struct session *session, int64_t span)
{
	const struct trace_options *options = session->options;
	g_autoptr(GDateTime) now = g_date_time_new_now_local();
	g_autofree char *time = g_date_time_format_iso8601(now);
	json_t *json = !options->common.json ?
			       NULL :
			       json_pack("{ss ss so}", "view", options->view->name, "time", time,
					 "interval_ns", count_json(span));

	if (!json && options->timestamps)
		puts(time);
	options->view->report(session, json);
	uint64_t lost = session_take_lost(session);

	if (json) {
		put(json, "runtime", json_string(session->is_virtual ? "weft" : "kernel"));
		put(json, "lost", count_json(lost));
		print_json(json);
	} else if (lost) {
		error(0, 0, "lost %lu events", lost);
	}
	flush_output();
}

static void run_intervals(struct session *session)
{
	const struct arguments *common = &session->options->common;
	const struct view *view = session->options->view;
	int64_t began = monotonic_ns(), due = began;
	bool last = false;

	for (uint64_t round = 1; !last; round++) {
		int64_t now = began;

		due = common->interval ? MAX(due + common->interval, began) : NEVER;
		for (; now < due && !last; now = monotonic_ns()) {
			session_poll(session, MIN(due - now, POLL_SPAN));
			if (view->tick)
				view->tick(session);
			last = interrupted || !g_hash_table_size(session->processes);
		}
		session->ran_out = !g_hash_table_size(session->processes);
		last |= round == common->count;
		if (last)
			session_stop(session);
		if (last && view->end)
			view->end(session);
		report(session, now - began);
		began = now;
	}
}

static void note_interrupt(int signal G_GNUC_UNUSED)
{
	interrupted = true;
}

/* After the fork, so that the command inherits none of it. */
static void prepare_to_trace(void)
{
	const struct sigaction once = { .sa_handler = note_interrupt,
					.sa_flags = SA_RESETHAND | SA_RESTART };
	struct rlimit files;

	sigaction(SIGINT, &once, NULL);
	sigaction(SIGTERM, &once, NULL);
	signal(SIGCHLD, SIG_DFL);
	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max; /* each process takes a few */
	setrlimit(RLIMIT_NOFILE, &files);
}

static bool check_process(const struct trace_options *options)
{
	pid_t pid = options->common.pid;

	close(process_open(pid));
	if (!options->view->works_natively && !process_has_runtime(pid))
		die("process %d is not under weft, which the %s view needs", pid,
		    options->view->name);
	return process_is_multiplexed(pid);
}

int trace_main(int argc, char **argv)
{
	struct trace_options options = { 0 };
	int own = 1;

	while (own < argc && strcmp(argv[own], "--") != 0)
		own++;
	options.command = own + 1 < argc ? argv + own + 1 : NULL;
	argp_parse(&parser, own, argv, 0, NULL, &options);
	pid_t pid = options.common.pid;
	bool is_virtual = pid && check_process(&options);
	int gate = options.command ? start_command(&options, &pid) : -1;

	prepare_to_trace();
	struct session *session = session_open(&options);

	session->is_virtual = is_virtual;
	if (options.view->begin)
		options.view->begin(session);
	session_follow(session, pid);
	if (!options.command && (!options.common.json || options.verbose))
		error(0, 0, "tracing process %d; Ctrl-C ends", pid);
	if (options.command && write(gate, "", 1) != 1)
		die("cannot start the command: %s", g_strerror(errno));
	run_intervals(session);
	return options.command ? finish_command(pid, session->ran_out || !process_is_alive(pid)) :
				 EXIT_SUCCESS;
}
