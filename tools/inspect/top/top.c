/* top.c - `weft top`. A second thread takes the surveys, so that keys answer however long one
 * takes; this one only picks out the rows that fit the screen. */
#include <curses.h>
#include <wchar.h>

#include "commands.h"
#include "top/survey.h"

enum { KEY_POLL_MS = 50, MOST_CARRIER_ROWS = 8, DEEPEST_ROW = 2000 };
enum order { BY_CPU, BY_TIME, BY_WAIT, BY_STATE, BY_NAME, BY_ID };

static const char *const order_names[] = { "cpu", "time", "wait", "state", "name", "id", NULL };

struct top {
	struct arguments arguments;
	struct target *target;
	GMutex lock; /* guards the next three */
	struct survey *survey;
	bool fresh, gone;
	enum order order;
	bool reversed;
	int scroll;
};

static void *keep_surveying(void *data)
{
	struct top *top = data;
	/* The first rates should not be long in coming. */
	int64_t pause = MIN(top->arguments.interval, 200 * MILLISECOND);

	for (struct survey *last = NULL, *next;; last = next, pause = top->arguments.interval) {
		int64_t began = monotonic_ns();

		next = survey_take(top->target, last);
		g_mutex_lock(&top->lock);
		top->survey = next;
		top->fresh = true;
		top->gone = !next;
		g_mutex_unlock(&top->lock);
		if (last)
			survey_free(last);
		if (!next)
			return NULL;
		/* However many threads there are, surveys take at most half of a CPU. */
		process_outlives(top->target->handle,
				 MAX(began + pause, 2 * monotonic_ns() - began));
	}
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_rows(const struct top *top, const struct thread_row *a,
			const struct thread_row *b)
{
	int order = 0;

	switch (top->order) {
	case BY_CPU:
		order = COMPARE(b->cpu_share, a->cpu_share) ?: COMPARE(b->cpu_ns, a->cpu_ns);
		break;
	case BY_TIME:
		order = COMPARE(b->cpu_ns, a->cpu_ns);
		break;
	case BY_WAIT:
		order = COMPARE(b->for_ns, a->for_ns);
		break;
	case BY_STATE:
		order = COMPARE(a->activity, b->activity) ?: COMPARE(a->reason, b->reason);
		break;
	case BY_NAME:
		order = strncmp(a->name, b->name, NAME_BYTES);
		break;
	case BY_ID:
		break;
	}
	order = order ?: COMPARE(a->id, b->id);
	return top->reversed ? -order : order;
}

static int compare_entries(const void *a, const void *b, void *top)
{
	return compare_rows(top, *(struct thread_row *const *)a, *(struct thread_row *const *)b);
}

/* The first rows in order. A row that is worse than all those kept costs one comparison, and
 * visiting the rows in strides keeps that the common case even if they are in the opposite order.
 */
static GPtrArray *first_rows(struct top *top, unsigned wanted)
{
	enum { STRIDE = 64 };
	const GArray *rows = top->survey->threads;
	GPtrArray *best = g_ptr_array_new();
	const struct thread_row *worst = NULL;

	for (unsigned start = 0; start < STRIDE; start++) {
		for (unsigned i = start; i < rows->len; i += STRIDE) {
			struct thread_row *row = &g_array_index(rows, struct thread_row, i);

			if (!worst || compare_rows(top, row, worst) < 0)
				g_ptr_array_add(best, row);
		}
		g_ptr_array_sort_with_data(best, compare_entries, top);
		if (best->len >= wanted) {
			g_ptr_array_set_size(best, (int)wanted);
			worst = best->pdata[wanted - 1];
		}
	}
	return best;
}

/* Writes a line, cut at the edge of the screen. */
__attribute__((format(printf, 3, 4))) static void line(int y, attr_t style, const char *format, ...)
{
	va_list values;

	va_start(values, format);
	g_autofree char *text = g_strdup_vprintf(format, values);

	va_end(values);
	if (move(y, 0) == ERR)
		return;
	/* What passes the edge lands on the next line, which is not drawn yet. */
	addstr(text);
	if (getcury(stdscr) > y && move(y + 1, 0) != ERR)
		clrtobot();
	if (style)
		mvchgat(y, 0, -1, style, 0, NULL);
}

static double rate(const struct top *top, const char *group, const char *key)
{
	return top->survey->rates[layout_counter(&top->target->layout, group, key)];
}

static char *totals_text(const struct top *top, const char *group)
{
	const struct layout *layout = &top->target->layout;
	GString *text = g_string_new(NULL);

	for (unsigned i = 0; i < layout->counter_count; i++)
		if (top->survey->snapshot->counters[i] && !strcmp(layout->counters[i].group, group))
			g_string_append_printf(text, " %s=%lu", layout->counters[i].key,
					       top->survey->snapshot->counters[i]);
	return g_string_free(text, false);
}

static int draw_summary(const struct top *top)
{
	const struct survey *s = top->survey;
	g_autofree char *promotions = totals_text(top, "promotions");
	g_autofree char *leases = totals_text(top, "leases");
	int y = 0;

	line(y++, A_BOLD,
	     "process %d: %u threads, %lu running, %lu ready, %lu parked, %lu in leased calls%s",
	     top->target->pid, s->threads->len,
	     s->by_activity[RUNNING] + s->by_activity[IN_SYSCALL], s->by_activity[READY],
	     s->by_activity[PARKED], s->leased_in_calls,
	     s->snapshot->active ? "" : " (weft is dormant)");
	line(y++, 0, "per second: %.0f switches, %.0f steals, %.0f preemptions, %.0f hand-offs",
	     rate(top, "scheduler", "switches"), rate(top, "scheduler", "steals"),
	     rate(top, "scheduler", "preemptions"), rate(top, "scheduler", "handoffs"));
	line(y++, 0, "latency:    %s", distribution_summary(&s->latency).text);
	line(y++, 0, "pool:       %lu threads, %.0f jobs/s    promoted: %lu%s%s",
	     s->snapshot->pool_threads, rate(top, "io", "pool_jobs"), s->snapshot->promoted,
	     *promotions ? ", so far" : "", promotions);
	if (s->snapshot->policy)
		line(y++, 0, "policy:     %-7s    leased: %lu%s%s", s->snapshot->policy,
		     s->snapshot->leased, *leases ? ", so far" : "", leases);
	return y + 1;
}

static int draw_carriers(const struct survey *survey, int y)
{
	unsigned room = MAX(LINES / 3, MOST_CARRIER_ROWS), shown = MIN(survey->carriers->len, room);

	line(y++, A_REVERSE, "%9s %8s %5s %6s %6s %10s", "CARRIER", "TID", "NODE", "LOAD%", "QUEUE",
	     "RUNNING");
	for (unsigned i = 0; i < shown; i++) {
		const struct carrier_row *c =
			&g_array_index(survey->carriers, struct carrier_row, i);
		g_autofree char *running = c->running ? g_strdup_printf("%d", c->running) : NULL;

		line(y++, 0, "%9u %8d %5d %6.1f %6u %10s", c->index, c->tid, c->node, 100 * c->load,
		     c->queued, running ?: "-");
	}
	if (shown < survey->carriers->len)
		line(y++, 0, "%9s and %u more", "", survey->carriers->len - shown);
	return y + 1;
}

/* A name that fills its column. What the terminal has no width for becomes '?'. */
static char *name_cell(const char name[NAME_BYTES])
{
	enum { COLUMNS = NAME_BYTES - 1 };
	struct label safe = name_text(name);
	GString *cell = g_string_new(NULL);
	bool is_utf8 = g_get_charset(NULL);
	int used = 0;

	for (const char *at = safe.text; *at && used < COLUMNS; at = g_utf8_next_char(at)) {
		gunichar c = g_utf8_get_char(at);
		int width = is_utf8 || c < 0x80 ? wcwidth((wchar_t)c) : -1;

		g_string_append_unichar(cell, width < 0 ? '?' : c);
		used += width < 0 ? 1 : width;
	}
	g_string_append_printf(cell, "%*s", MAX(COLUMNS - used, 0), "");
	return g_string_free(cell, false);
}

static int draw_jobs(const GPtrArray *jobs, int y)
{
	unsigned shown = MIN(jobs->len, (unsigned)LINES / 5);

	if (!jobs->len)
		return y;
	line(y++, A_REVERSE, "%9s %-15s %-9s %-9s %s", "COUNT", "NAME", "KIND", "STATE",
	     "WAITS FOR");
	for (unsigned i = 0; i < shown; i++) {
		const struct job_group *group = jobs->pdata[i];
		g_autofree char *name = name_cell(group->name);

		line(y++, 0, "%9lu %s %-9s %-9s %s", group->count, name, group->kind, group->state,
		     group->reason ?: "");
	}
	if (shown < jobs->len)
		line(y++, 0, "%9s and %u more rows in weft dump", "", jobs->len - shown);
	return y + 1;
}

static void draw_threads(struct top *top, int y)
{
	int room = MAX(LINES - y - 2, 1);
	int deepest = MIN((int)top->survey->threads->len, DEEPEST_ROW) - room;

	top->scroll = CLAMP(top->scroll, 0, MAX(deepest, 0));
	g_autoptr(GPtrArray) rows = first_rows(top, top->scroll + room);

	line(y++, A_REVERSE, "%9s %-15s %-7s %6s %7s %7s %-5s %s", "ID", "NAME", "STATE", "CPU%",
	     "TIME", "FOR", "LEASE", "WAITS FOR");
	for (unsigned i = top->scroll; i < rows->len; i++) {
		const struct thread_row *t = rows->pdata[i];
		g_autofree char *name = name_cell(t->name);

		line(y++, 0, "%9d %s %-7s %6.1f %7s %7s %-5s %s", t->id, name,
		     activity_name(t->activity), 100 * MIN(t->cpu_share, 1.0),
		     duration_text((double)t->cpu_ns).text, duration_text((double)t->for_ns).text,
		     t->leased ? "yes" : "-",
		     wait_text(&top->target->layout, t->activity, t->reason, t->call,
			       t->first_argument)
			     .text);
	}
}

static void draw(struct top *top)
{
	erase();
	if (top->survey)
		draw_threads(top, draw_jobs(top->survey->jobs,
					    draw_carriers(top->survey, draw_summary(top))));
	else
		line(0, 0, "reading process %d", top->target->pid);
	move(LINES - 1, 0);
	clrtoeol();
	line(LINES - 1, A_BOLD, "by %s%s: [c]pu [t]ime [w]ait [s]tate [n]ame [i]d [r]everse [q]uit",
	     order_names[top->order], top->reversed ? ", reversed" : "");
}

static void act_on(struct top *top, int key)
{
	if (key == 'r')
		top->reversed = !top->reversed;
	if (key == KEY_DOWN || key == KEY_NPAGE)
		top->scroll += key == KEY_DOWN ? 1 : LINES / 2;
	if (key == KEY_UP || key == KEY_PPAGE)
		top->scroll -= key == KEY_UP ? 1 : LINES / 2;
	if (key == KEY_HOME)
		top->scroll = 0;
	for (unsigned i = 0; order_names[i]; i++) {
		if (key == order_names[i][0]) {
			top->order = i;
			top->scroll = 0;
		}
	}
}

static void leave_screen(void)
{
	if (!isendwin())
		endwin();
}

/* error() calls this first, so that a message is not wiped with the screen. */
static void begin_message(void)
{
	leave_screen();
	fprintf(stderr, "%s: ", program_invocation_name);
}

/* Returns true if the process went. */
static bool interact(struct top *top)
{
	bool gone = false;

	for (int key = KEY_RESIZE; key != 'q' && !gone; key = getch()) {
		key = key >= 'A' && key <= 'Z' ? g_ascii_tolower((char)key) : key;
		if (key == 'q' || !isatty(STDIN_FILENO))
			break;
		g_mutex_lock(&top->lock);
		act_on(top, key);
		if (top->fresh || key != ERR)
			draw(top);
		top->fresh = false;
		gone = top->gone;
		g_mutex_unlock(&top->lock);
	}
	return gone;
}

static error_t parse(int key, char *word, struct argp_state *state)
{
	struct top *top = state->input;

	if (key == ARGP_KEY_ARG && top->arguments.interval)
		return ARGP_ERR_UNKNOWN;
	if (key != 's')
		return arguments_parse(&top->arguments, key, word, state);
	top->order = parse_choice(word, order_names, state);
	return 0;
}

static const struct argp parser = {
	.options =
		(const struct argp_option[]){
			PID_OPTION,
			{ .name = "sort",
			  .key = 's',
			  .arg = "KEY",
			  .doc = "cpu (the default), time, wait, state, name or id" },
			{ 0 } },
	.parser = parse,
	.args_doc = "-p PID [INTERVAL]",
	.doc = "Shows the carriers and virtual threads of a process, live. A sort key's first letter "
	       "chooses it, r reverses, the arrows scroll and q quits.\v"
	       "Example:\n"
	       "  weft top -p 1234 0.5",
};

int top_main(int argc, char **argv)
{
	static struct top top; /* outlives this function, as the surveying thread does */

	argp_parse(&parser, argc, argv, 0, NULL, &top);
	top.arguments.interval = top.arguments.interval ?: SECOND;
	top.target = target_open(top.arguments.pid);
	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		die("this needs a terminal: `weft stat` and `weft dump` do not");
	initscr();
	error_print_progname = begin_message;
	cbreak();
	noecho();
	curs_set(0);
	keypad(stdscr, true);
	timeout(KEY_POLL_MS);
	g_thread_new("survey", keep_surveying, &top);
	if (interact(&top))
		target_lost(top.target);
	leave_screen();
	return EXIT_SUCCESS;
}
