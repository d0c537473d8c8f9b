/* syscalls.c - the `syscalls` view. */
#include <sys/syscall.h>

#include "trace/calls/table.h"
#include "trace/calls/text.h"

enum { MOST_LINES = 100000, MOST_STACK_READS = 2000 };

static struct {
	struct profile *stacks;
	json_t *lines;
	unsigned reads_left;
} state = { .reads_left = MOST_STACK_READS };

/* What the call went through, which its row in the runtime's table only suggests. */
static enum route route_of(const struct session *session, const struct event *begun,
			   const struct event *result)
{
	bool has_left = result->run != begun->run;
	const char *reason = has_left ? layout_reason(&session->layout, result->reason) : "";
	static const char *const readiness[] = { "read", "write", "poll", NULL };

	if (result->flags & IS_KERNEL_THREAD)
		return ROUTE_KERNEL;
	/* A worker can be done before the thread has parked. */
	if (!strcmp(reason, "pool") || (!has_left && result->pool_jobs != begun->pool_jobs))
		return ROUTE_POOL;
	if (!strcmp(reason, "ring"))
		return ROUTE_RING;
	if (g_strv_contains(readiness, reason))
		return ROUTE_POLLER;
	if (result->flags & IS_EMULATED)
		return ROUTE_EMULATED;
	if (result->flags & IS_PROMOTED)
		return ROUTE_PROMOTED;
	return result->flags & IS_LEASED && begun->flags & IS_LEASED ? ROUTE_LEASED : ROUTE_DIRECT;
}

/* The result of rt_sigreturn is only a register of the code that it returns to. */
static const char *error_of(const struct call_ending *end)
{
	return end->result && end->result->call != SYS_rt_sigreturn ?
		       error_name(end->result->result) :
		       NULL;
}

static void print_line(const struct session *session, const struct call *call,
		       const struct call_ending *end, enum route route)
{
	g_autofree char *text = call_text(call->begun.call, call->arguments, call->file);

	printf("%11.6f %u \"%s\" %s = ", (double)(call->begun.time_ns - session->began) / SECOND,
	       call->begun.id, name_text(call->begun.name).text, text);
	if (!end->result)
		putchar('?');
	else if (error_of(end))
		printf("-1 %s", error_of(end));
	else
		printf(end->result->result > UINT32_MAX ? "%#llx" : "%lld", end->result->result);
	printf(" <%s %s>\n", duration_text((double)end->span_ns).text, route_names[route]);
}

static json_t *line_json(const struct session *session, const struct call *call,
			 const struct call_ending *end, enum route route)
{
	const struct event *begun = &call->begun;
	json_t *arguments = json_array();

	for (unsigned i = 0; i < TRACE_ARGUMENTS; i++)
		json_array_append_new(arguments, json_sprintf("0x%lx", call->arguments[i]));
	return json_pack("{si si so ss so so so ss? ss so so}", "pid", begun->pid, "id", begun->id,
			 "name", name_json(begun->name), "syscall", syscall_text(begun->call).text,
			 "arguments", arguments, "file", file_json(call->file), "result",
			 end->result ? json_integer(end->result->result) : json_null(), "error",
			 error_of(end), "route", route_names[route], "start_ns",
			 count_json(begun->time_ns - session->began), "duration_ns",
			 count_json(end->span_ns));
}

static void add_stack(const struct session *session, const struct call *call,
		      const struct call_ending *end)
{
	struct site site;

	if (!call_site(session, call, end, &state.reads_left, &site))
		return;
	struct label name = syscall_text(call->begun.call);
	g_autofree char *file = call->file ? printable(call->file) : NULL;

	site.labels[0] = name.text;
	site.labels[1] = file;
	profile_add(state.stacks, &site);
	g_array_unref(site.frames);
}

static bool prints_stacks(const struct trace_options *options)
{
	return options->format && !options->output;
}

static void call_ends(struct session *session, const struct call *call,
		      const struct call_ending *end)
{
	const struct trace_options *options = session->options;

	if (end->how == CALL_LOST || (int64_t)end->span_ns < options->threshold ||
	    !is_chosen_thread(options, &call->begun))
		return;
	bool ends_thread = call->begun.call == SYS_exit || call->begun.call == SYS_exit_group;
	enum route route = end->result	? route_of(session, &call->begun, end->result) :
			   !ends_thread ? ROUTE_UNFINISHED :
			   call->begun.flags & IS_KERNEL_THREAD ? ROUTE_KERNEL :
								  ROUTE_EMULATED;

	table_add(session, call, end, route, error_of(end));
	if (options->format && end->span_ns)
		add_stack(session, call, end);
	if (!options->threads || prints_stacks(options))
		return;
	if (!options->common.json)
		print_line(session, call, end, route);
	else if (json_array_size(state.lines) < MOST_LINES)
		json_array_append_new(state.lines, line_json(session, call, end, route));
	else
		session->dropped++;
}

static void configure(const struct trace_options *options, struct trace_settings *settings)
{
	settings->wants_stacks = options->format;
	list_file_operands(settings->operands);
}

static void begin(struct session *session G_GNUC_UNUSED)
{
	static const struct call_watcher watcher = { .ends = call_ends };

	state.stacks = profile_new();
	state.lines = json_array();
	pairing_begin(&watcher);
}

static void tick(struct session *session G_GNUC_UNUSED)
{
	flush_output();
}

static void report(struct session *session, json_t *json)
{
	if (json)
		put(json, "calls", table_json());
	else if (session->options->threads || prints_stacks(session->options))
		table_clear();
	else
		table_print();
	if (json && session->options->threads) {
		put(json, "lines", state.lines);
		state.lines = json_array();
	}
	profile_name_late(&state.stacks);
	profile_publish(session, state.stacks);
}

const struct view syscalls_view = {
	.name = "syscalls",
	.gate = GATE_CALL,
	.probes = { { "call_result", "call_ended" }, { "call", "call_begun" } },
	.kernel_programs = { "kernel_call_begun", "kernel_call_ended" },
	.sections = { "syscalls" },
	.takes = TAKES_THRESHOLD | TAKES_FORMAT | TAKES_THREAD | TAKES_THREADS_APART |
		 WORKS_NATIVELY,
	.ring_bytes = 128 * MIB,
	.configure = configure,
	.begin = begin,
	.take = pairing_take,
	.forget = pairing_forget,
	.report = report,
	.tick = tick,
	.end = pairing_end,
};
