/* trace.c - `weft trace`: the round of intervals, and how it ends. */
#include <signal.h>
#include <sys/resource.h>

#include "commands.h"
#include "process/target.h"
#include "trace/command.h"
#include "trace/destination.h"
#include "trace/profile/maps.h"
#include "trace/profile/profile.h"

#define POLL_SPAN (10 * MILLISECOND)
#define CALM_POLL_SPAN (200 * MILLISECOND)

enum { SAMPLES_AT_ONCE = 200 };

static volatile sig_atomic_t interrupted;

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
	jit_maps_refresh();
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

/* To wake costs more than a sample does. But a new process may soon be gone, with its libraries. */
static int64_t poll_span(const struct session *session, int64_t now)
{
	static long cpus;

	cpus = cpus ?: sysconf(_SC_NPROCESSORS_ONLN);
	int64_t rate = (int64_t)session->options->frequency * cpus;

	if (!rate || now - MAX(session->new_process_at, session->began) < CALM_POLL_SPAN)
		return POLL_SPAN;
	return CLAMP(SAMPLES_AT_ONCE * SECOND / rate, POLL_SPAN, CALM_POLL_SPAN);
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
			session_poll(session, MIN(due - now, poll_span(session, now)));
			if (view->tick)
				view->tick(session);
			last = interrupted || !g_hash_table_size(session->processes);
		}
		session->ran_out = !g_hash_table_size(session->processes);
		last |= round == common->count;
		if (last) {
			session_stop(session);
			now = session->stopped_at;
		}
		if (last && view->end)
			view->end(session);
		report(session, now - began);
		began = now;
	}
}

/* A first request to stop ends the trace, with its report. Any other signal ends the tool. */
static void take_signal(int number)
{
	if ((number == SIGINT || number == SIGTERM) && !interrupted) {
		interrupted = true;
		return;
	}
	command_dismiss();
	signal(number, SIG_DFL);
	raise(number);
}

/* After the fork, so that the command inherits none of it. */
static void prepare_to_trace(void)
{
	const struct sigaction action = { .sa_handler = take_signal, .sa_flags = SA_RESTART };
	const int fatal[] = { SIGPIPE, SIGHUP, SIGQUIT, SIGXFSZ };
	struct sigaction old;
	struct rlimit files;

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	for (size_t i = 0; i < G_N_ELEMENTS(fatal); i++)
		if (!sigaction(fatal[i], NULL, &old) && old.sa_handler != SIG_IGN)
			sigaction(fatal[i], &action, NULL);
	signal(SIGCHLD, SIG_DFL);
	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max; /* each process takes a few */
	setrlimit(RLIMIT_NOFILE, &files);
}

static bool check_process(const struct trace_options *options)
{
	pid_t pid = options->common.pid;

	close(process_open(pid));
	if (!(options->view->takes & WORKS_NATIVELY) && !process_has_runtime(pid))
		die("process %d is not under weft, which the %s view needs", pid,
		    options->view->name);
	return process_is_multiplexed(pid);
}

int trace_main(int argc, char **argv)
{
	struct trace_options options;

	trace_options_parse(&options, argc, argv);
	destination_reserve(options.output);
	bool is_virtual = options.common.pid && check_process(&options);
	pid_t pid = options.command ? command_start(&options) : options.common.pid;

	prepare_to_trace();
	struct session *session = session_open(&options);
	FILE *stacks = options.format && options.output ? destination_open(options.output) : NULL;

	session->is_virtual = is_virtual;
	session->whole = stacks ? profile_new() : NULL;
	if (options.view->begin)
		options.view->begin(session);
	session_follow(session, pid);
	if (options.command)
		command_release(session_mark(session));
	else if (!options.common.json || options.verbose)
		error(0, 0, "tracing process %d; Ctrl-C ends", pid);
	run_intervals(session);
	if (stacks) {
		profile_write(session, stacks);
		destination_close(stacks, options.output);
	}
	return options.command ? command_finish(session->ran_out || !process_is_alive(pid)) :
				 EXIT_SUCCESS;
}
