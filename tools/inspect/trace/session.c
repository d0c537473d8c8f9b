#include "trace/session.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <trace.skel.h>

#include "commands.h"
#include "process/proc.h"
#include "trace/profile/frames.h"
#include "trace/programs.h"

enum { PARENT_FIELD = 4, THREADS_FIELD = 20 };

/* The runtime that the process has mapped, else the one that a command or a child would get. */
static int open_library(struct session *session, pid_t pid)
{
	g_autofree char *path = NULL;
	g_autofree char *range = pid ? process_find_runtime(pid, &path) : NULL;
	pid_t task = pid ? process_task(pid) : 0;
	g_autofree char *mapped = g_strdup_printf("/proc/%d/map_files/%s", task, range ?: "");
	g_autofree char *named = g_strdup_printf("/proc/%d/root%s", task, path ?: "");
	int fd = open(range ? mapped : weft_library, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	if (fd < 0 && range)
		fd = open(named, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0)
		die("cannot open %s: %s", printable(path ?: weft_library), g_strerror(errno));
	session->has_runtime = pid ? range != NULL : !session->options->native;
	return fd;
}

static bool has_probes(const struct session *session)
{
	return session->options->view->probes[0].name;
}

/* A process that is still loading the runtime is tried again at its first thread. */
static enum mark_outcome mark_process(struct session *session, pid_t pid)
{
	static bool has_said[MARK_OTHER_LIBRARY + 1];
	enum mark_outcome outcome =
		has_probes(session) ? mark_set(&session->mark, pid) : MARK_NOT_NEEDED;

	if (outcome < MARK_REFUSED || kernel_thread_field(pid, pid, THREADS_FIELD) < 2)
		return outcome;
	session->dropped++;
	if (!has_said[outcome])
		error(0, 0, "cannot see the virtual threads of process %d: %s", pid,
		      outcome == MARK_REFUSED ? "that takes " PTRACE_RIGHT :
						"it has another file of the runtime");
	has_said[outcome] = true;
	return outcome;
}

static void take_first_thread(struct session *session, const struct event *event)
{
	enum mark_outcome outcome = mark_process(session, (pid_t)event->pid);
	bool had_no_mark = event->id == MARK_DROPPED && !session->options->command;

	session->dropped += outcome == MARKED_LATE ||
			    (outcome == MARK_PROCESS_GONE && had_no_mark && session->has_runtime);
}

static void take_news(struct session *session, const struct event *event)
{
	const struct view *view = session->options->view;
	void *key = GUINT_TO_POINTER(event->pid);

	if (event->kind >= EVENT_EXEC && view->forget)
		view->forget(session, event);
	frames_take_news(event);
	if (event->kind == EVENT_EXIT)
		g_hash_table_remove(session->processes, key);
	else
		g_hash_table_add(session->processes, key);
	if (event->kind == EVENT_FORK || event->kind == EVENT_EXEC)
		session->new_process_at = (int64_t)event->time_ns;
	if (event->kind == EVENT_EXEC && session->launches)
		session->launches--;
	if (event->kind == EVENT_FIRST_THREAD && !session->stopped_at)
		take_first_thread(session, event);
}

static int take_event(void *data, void *record, size_t size G_GNUC_UNUSED)
{
	struct session *session = data;
	const struct event *event = record;

	if (event->kind <= EVENT_EXIT) {
		take_news(session, event);
	} else if (!session->launches) {
		session->is_virtual |= !(event->flags & IS_KERNEL_THREAD);
		session->options->view->take(session, event);
	}
	/* Ends the batch, so that a flood cannot keep reports and signals waiting. */
	return !session->stopped_at && monotonic_ns() > session->poll_until ? -EINTR : 0;
}

struct session *session_open(const struct trace_options *options)
{
	struct session *session = g_new0(struct session, 1);

	session->options = options;
	session->processes = g_hash_table_new(NULL, NULL);
	session->launches = !options->command ? 0 : options->native ? 1 : 2;
	int library = open_library(session, options->common.pid);

	layout_read_file(&session->layout, library);
	if (has_probes(session))
		session->mark =
			mark_claim(library, options->sample ? GATE_SAMPLE : options->view->gate);
	session->programs = programs_load(options, &session->layout);
	session->ring = ring_buffer__new(bpf_map__fd(session->programs->maps.events), take_event,
					 session, NULL);
	if (!session->ring)
		refused("map the buffer of events", "CAP_BPF");
	programs_attach(session->programs, options, library);
	return session;
}

int session_mark(const struct session *session)
{
	return has_probes(session) && !session->options->native ?
		       (int)(session->mark.gate * TRACE_MARKS + session->mark.number) :
		       -1;
}

static void follow_one(struct session *session, pid_t pid)
{
	int followed = bpf_map__fd(session->programs->maps.followed);
	const uint8_t state = MARK_INHERITED;

	if (bpf_map_update_elem(followed, &pid, &state, BPF_ANY))
		die("cannot follow more than %u processes", g_hash_table_size(session->processes));
	mark_process(session, pid);
	/* If it ended just before it was listed, no event will say so. */
	if (process_is_alive(pid))
		g_hash_table_add(session->processes, GINT_TO_POINTER(pid));
	else
		bpf_map_delete_elem(followed, &pid);
}

void session_follow(struct session *session, pid_t pid)
{
	session->began = monotonic_ns();
	follow_one(session, pid);
	for (bool grew = !session->options->command; grew;) {
		g_autoptr(GArray) all = list_ids("/proc");

		grew = false;
		for (unsigned i = 0; i < all->len; i++) {
			pid_t child = g_array_index(all, pid_t, i);
			long parent = kernel_thread_field(child, child, PARENT_FIELD);

			if (child != getpid() &&
			    g_hash_table_contains(session->processes, (void *)parent) &&
			    !g_hash_table_contains(session->processes, GINT_TO_POINTER(child)) &&
			    process_is_alive(child)) {
				follow_one(session, child);
				grew = true;
			}
		}
	}
}

/* A full buffer loses news of processes too. The kernel's own list is right. */
static void sweep(struct session *session)
{
	int followed = bpf_map__fd(session->programs->maps.followed);
	g_autoptr(GList) known = g_hash_table_get_keys(session->processes);
	struct event end = { .kind = EVENT_EXIT, .time_ns = monotonic_ns() };
	uint32_t pid;
	uint8_t state;

	for (const GList *each = known; each; each = each->next) {
		end.pid = GPOINTER_TO_UINT(each->data);
		if (bpf_map_lookup_elem(followed, &end.pid, &state))
			take_news(session, &end);
	}
	for (void *at = NULL; !bpf_map_get_next_key(followed, at, &pid); at = &pid)
		if (g_hash_table_add(session->processes, GUINT_TO_POINTER(pid)))
			mark_process(session, (pid_t)pid);
}

static uint64_t lost_in_kernel(const struct session *session)
{
	return __atomic_load_n(&session->programs->bss->lost, __ATOMIC_RELAXED);
}

void session_poll(struct session *session, int64_t span)
{
	uint64_t lost = lost_in_kernel(session);

	session->poll_until = monotonic_ns() + MAX(span, 10 * MILLISECOND);
	ring_buffer__poll(session->ring, (int)((span + MILLISECOND - 1) / MILLISECOND));
	session->poll_until = monotonic_ns() + 50 * MILLISECOND;
	if (ring_buffer__consume(session->ring) >= 0 && lost != session->lost_at_sweep) {
		session->lost_at_sweep = lost;
		sweep(session);
	}
}

uint64_t session_take_lost(struct session *session)
{
	uint64_t before = session->lost_reported;

	session->lost_reported = session->dropped + lost_in_kernel(session);
	return session->lost_reported - before;
}

void session_stop(struct session *session)
{
	const char *last_program = session->options->view->last_program;
	int followed = bpf_map__fd(session->programs->maps.followed);
	uint32_t pid;

	session->programs->bss->stopped = true;
	session->stopped_at = monotonic_ns();
	if (last_program)
		programs_visit_threads(session->programs, last_program);
	/* Another tracer may keep the probes attached. */
	for (void *at = NULL; has_probes(session) && !bpf_map_get_next_key(followed, at, &pid);
	     at = &pid)
		mark_clear(&session->mark, (pid_t)pid);
	ring_buffer__consume(session->ring);
}
