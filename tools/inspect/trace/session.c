#include "trace/session.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <trace.skel.h>

#include "commands.h"
#include "process/target.h"

enum { PARENT_FIELD = 4, TICKS_PER_THRESHOLD = 3 };

static bool verbose;

static int log_libbpf(enum libbpf_print_level level, const char *format, va_list values)
{
	return verbose && level != LIBBPF_DEBUG ? vfprintf(stderr, format, values) : 0;
}

__attribute__((noreturn)) static void refused(const char *what, const char *capability)
{
	if (errno == EPERM || errno == EACCES)
		die("cannot %s: that takes %s, or root", what, capability);
	die("cannot %s: %s. Tracing needs Linux 6.1 with BTF and uprobes; -v says more", what,
	    g_strerror(errno));
}

/* The runtime that the process has mapped, else the one that a command or a child would get. */
static int open_library(pid_t pid)
{
	g_autofree char *path = NULL;
	g_autofree char *range = pid ? process_find_runtime(pid, &path) : NULL;
	g_autofree char *mapped = g_strdup_printf("/proc/%d/map_files/%s", pid, range ?: "");
	g_autofree char *named = g_strdup_printf("/proc/%d/root%s", pid, path ?: "");
	int fd = open(range ? mapped : weft_library, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	if (fd < 0 && range)
		fd = open(named, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0)
		die("cannot open %s: %s", printable(path ?: weft_library), g_strerror(errno));
	return fd;
}

static void fill_settings(const struct session *session, struct trace_settings *settings)
{
	const struct layout *layout = &session->layout;
	struct stat namespace;

	if (stat("/proc/self/ns/pid", &namespace))
		die("cannot read /proc/self/ns/pid: %s", g_strerror(errno));
	*settings = (struct trace_settings){
		.pid_namespace = namespace.st_ino,
		.threshold_ns = session->options->threshold,
		.grouping = session->options->grouping,
		.wants_latency = session->options->view->wants_latency,
		.thread = { .id = layout->thread.id,
			    .name = layout->thread.name,
			    .call = layout->thread.call,
			    .entry = layout->thread.entry,
			    .interrupted_entry = layout->entry_interrupted,
			    .carrier = layout->thread.kthread,
			    .fs_base = layout->thread.fs_base },
		.carrier = { .tid = layout->kthread.tid,
			     .role = layout->kthread.role,
			     .current = layout->kthread.current,
			     .program = layout->kthread.program,
			     .steals =
				     layout->counters[layout_counter(layout, "scheduler", "steals")]
					     .offset,
			     .node = layout->kthread.node,
			     .switched_at = layout->kthread.switched_at,
			     .stack = layout->kthread.stack,
			     .stacks_below = layout->kthread.stacks_below,
			     .held = layout->kthread.carrier,
			     .leased_to = layout->lease.of_kthread,
			     .shared_role = layout->role_carrier },
	};
	for (unsigned i = 0; i < REGISTER_COUNT; i++)
		settings->thread.registers[i] = layout->thread.registers[i];
}

static void choose_programs(struct trace_bpf *programs, const struct trace_options *options)
{
	const struct view *view = options->view;
	struct bpf_program *program;

	bpf_object__for_each_program(program, programs->obj)
	{
		const char *name = bpf_program__name(program);

		bpf_program__set_autoload(program,
					  g_str_has_prefix(name, "follow_") ||
						  !strcmp(name, view->probe_program) ||
						  g_strv_contains(view->kernel_programs, name));
	}
	if (view->ring_bytes)
		bpf_map__set_max_entries(programs->maps.events, view->ring_bytes);
	if (options->grouping == GROUP_NONE)
		bpf_map__set_max_entries(programs->maps.details, 1);
}

static void attach_tick(struct session *session, struct bpf_program *program)
{
	struct perf_event_attr clock = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(clock),
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = session->options->threshold / TICKS_PER_THRESHOLD,
		.exclude_idle = true,
	};

	for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++) {
		int fd = (int)syscall(SYS_perf_event_open, &clock, -1, cpu, -1,
				      PERF_FLAG_FD_CLOEXEC);
		struct bpf_link *link = fd < 0 ? NULL : bpf_program__attach_perf_event(program, fd);

		if (link)
			g_ptr_array_add(session->links, link);
		else if (errno != ENODEV) /* the CPU is offline */
			refused("sample the CPUs", "CAP_PERFMON");
	}
}

static void attach_kernel_programs(struct session *session)
{
	struct bpf_program *program;

	bpf_object__for_each_program(program, session->programs->obj)
	{
		if (!bpf_program__autoload(program))
			continue;
		if (bpf_program__type(program) == BPF_PROG_TYPE_PERF_EVENT)
			attach_tick(session, program);
		if (bpf_program__type(program) != BPF_PROG_TYPE_TRACING)
			continue;
		struct bpf_link *link = bpf_program__attach(program);

		if (!link)
			refused("attach to the scheduler's tracepoints", "CAP_BPF and CAP_PERFMON");
		g_ptr_array_add(session->links, link);
	}
}

static void destroy_link(void *link, void *unused G_GNUC_UNUSED)
{
	bpf_link__destroy(link);
}

/* The kernel takes many milliseconds to remove a probe, so other threads wait for that. */
static void forget_process(struct session *session, pid_t pid)
{
	void *link = g_hash_table_lookup(session->processes, GINT_TO_POINTER(pid));

	if (link)
		g_thread_pool_push(session->detacher, link, NULL);
	g_hash_table_remove(session->processes, GINT_TO_POINTER(pid));
}

/* A probe is attached for each process, so that other users of the library do not pay for it. It
 * takes effect whenever the process maps the library, which may be after an exec. */
static void attach_probe(struct session *session, pid_t pid)
{
	const struct view *view = session->options->view;
	struct bpf_link *link = bpf_program__attach_usdt(
		bpf_object__find_program_by_name(session->programs->obj, view->probe_program), pid,
		session->library, "weft", session->options->sample ? "sample" : view->probe, NULL);

	if (!link && errno != ESRCH)
		refused("attach to the runtime's probes",
			"CAP_PERFMON and the right to ptrace the process (on newer kernels, CAP_SYS_ADMIN)");
	g_hash_table_insert(session->processes, GINT_TO_POINTER(pid), link);
}

static int take_event(void *data, void *record, size_t size G_GNUC_UNUSED)
{
	struct session *session = data;
	const struct event *event = record;
	pid_t pid = (pid_t)event->pid;
	bool known = g_hash_table_contains(session->processes, GINT_TO_POINTER(pid));

	if (event->kind > EVENT_EXIT) {
		session->is_virtual = true;
		session->options->view->take(session, event);
	} else if (event->kind == EVENT_FORK && !known) {
		g_hash_table_insert(session->processes, GINT_TO_POINTER(pid), NULL);
	} else if (event->kind != EVENT_FORK) {
		forget_process(session, pid);
		if (event->kind == EVENT_NEEDS_PROBE && !session->stopped_at)
			attach_probe(session, pid);
	}
	/* Ends the batch, so that a flood cannot keep reports and signals waiting. */
	return !session->stopped_at && monotonic_ns() > session->poll_until ? -EINTR : 0;
}

struct session *session_open(const struct trace_options *options)
{
	struct session *session = g_new0(struct session, 1);
	int library = open_library(options->common.pid);

	verbose = options->verbose;
	libbpf_set_print(log_libbpf);
	session->options = options;
	session->processes = g_hash_table_new(NULL, NULL);
	session->unwinders = g_hash_table_new(NULL, NULL);
	session->links = g_ptr_array_new();
	session->detacher = g_thread_pool_new(destroy_link, NULL, 16, false, NULL);
	g_snprintf(session->library, sizeof(session->library), "/proc/self/fd/%d", library);
	layout_read_file(&session->layout, library);
	session->programs = trace_bpf__open();
	if (!session->programs)
		die("cannot open the eBPF programs: %s", g_strerror(errno));
	fill_settings(session, (struct trace_settings *)&session->programs->rodata->settings);
	choose_programs(session->programs, options);
	if (trace_bpf__load(session->programs))
		refused("load the eBPF programs", "CAP_BPF and CAP_PERFMON");
	session->ring = ring_buffer__new(bpf_map__fd(session->programs->maps.events), take_event,
					 session, NULL);
	if (!session->ring)
		refused("map the buffer of events", "CAP_BPF");
	attach_kernel_programs(session);
	session->began = monotonic_ns();
	return session;
}

static void follow_one(struct session *session, pid_t pid)
{
	const uint8_t yes = true;

	if (bpf_map_update_elem(bpf_map__fd(session->programs->maps.followed), &pid, &yes, BPF_ANY))
		die("cannot follow more than %u processes", g_hash_table_size(session->processes));
	attach_probe(session, pid);
	/* If it ended just before it was listed, no event will say so. */
	if (!process_is_alive(pid)) {
		bpf_map_delete_elem(bpf_map__fd(session->programs->maps.followed), &pid);
		forget_process(session, pid);
	}
}

void session_follow(struct session *session, pid_t pid)
{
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

void session_poll(struct session *session, int64_t span)
{
	session->poll_until = monotonic_ns() + MAX(span, 10 * MILLISECOND);
	ring_buffer__poll(session->ring, (int)((span + MILLISECOND - 1) / MILLISECOND));
	session->poll_until = monotonic_ns() + 50 * MILLISECOND;
	ring_buffer__consume(session->ring);
}

uint64_t session_take_lost(struct session *session)
{
	uint64_t lost = session->dropped;

	session->dropped = 0;
	return lost + __atomic_exchange_n(&session->programs->bss->lost, 0, __ATOMIC_RELAXED);
}

void session_stop(struct session *session)
{
	g_autoptr(GList) pids = g_hash_table_get_keys(session->processes);

	session->programs->bss->stopped = true;
	session->stopped_at = monotonic_ns();
	for (const GList *pid = pids; pid; pid = pid->next)
		forget_process(session, GPOINTER_TO_INT(pid->data));
	for (unsigned i = 0; i < session->links->len; i++)
		g_thread_pool_push(session->detacher, session->links->pdata[i], NULL);
	ring_buffer__consume(session->ring);
}

struct unwinder *session_unwinder(struct session *session, pid_t pid)
{
	if (!g_hash_table_contains(session->unwinders, GINT_TO_POINTER(pid)))
		g_hash_table_insert(session->unwinders, GINT_TO_POINTER(pid), unwinder_new(pid));
	return g_hash_table_lookup(session->unwinders, GINT_TO_POINTER(pid));
}

GPtrArray *session_unwind(struct session *session, const struct stack_event *event)
{
	struct stack stack = {
		.copy = event->stack,
		.copy_start = event->stack_start,
		.copy_size = MIN(event->stack_bytes, sizeof(event->stack)),
	};

	memcpy(stack.registers, event->registers, sizeof(stack.registers));
	return unwind(session_unwinder(session, (pid_t)event->event.pid), &stack);
}
