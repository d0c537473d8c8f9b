#include "trace/programs.h"

#include <bpf/bpf.h>
#include <linux/perf_event.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <trace.skel.h>

enum { TICKS_PER_THRESHOLD = 3, ALL_PROCESSES = -1 };

static bool verbose;

static int log_libbpf(enum libbpf_print_level level, const char *format, va_list values)
{
	return verbose && level != LIBBPF_DEBUG ? vfprintf(stderr, format, values) : 0;
}

void refused(const char *what, const char *capability)
{
	if (errno == EPERM || errno == EACCES)
		die("cannot %s: that takes %s, or root", what, capability);
	die("cannot %s: %s. Tracing needs Linux 6.1 with BTF and uprobes; -v says more", what,
	    g_strerror(errno));
}

static uint32_t counter_offset(const struct layout *layout, const char *group, const char *key)
{
	return layout->counters[layout_counter(layout, group, key)].offset;
}

static void fill_settings(struct trace_settings *settings, const struct trace_options *options,
			  const struct layout *layout)
{
	struct stat namespace;

	if (stat("/proc/self/ns/pid", &namespace))
		die("cannot read /proc/self/ns/pid: %s", g_strerror(errno));
	*settings = (struct trace_settings){
		.pid_namespace = namespace.st_ino,
		.threshold_ns = options->threshold,
		.grouping = options->view->takes & TAKES_GROUPING ? options->grouping : GROUP_NONE,
		.thread = { .id = layout->thread.id,
			    .name = layout->thread.name,
			    .call = layout->thread.call,
			    .entry = layout->thread.entry,
			    .interrupted_entry = layout->entry_interrupted,
			    .carrier = layout->thread.kthread,
			    .fs_base = layout->thread.fs_base,
			    .left_at = layout->thread.left_at,
			    .reason = layout->thread.reason,
			    .leased = layout->lease.of_thread,
			    .own_kthread = layout->thread.own_kthread },
		.carrier = { .tid = layout->kthread.tid,
			     .role = layout->kthread.role,
			     .current = layout->kthread.current,
			     .program = layout->kthread.program,
			     .steals = counter_offset(layout, "scheduler", "steals"),
			     .pool_jobs = counter_offset(layout, "io", "pool_jobs"),
			     .node = layout->kthread.node,
			     .node_index = layout->node.index,
			     .switched_at = layout->kthread.switched_at,
			     .stack = layout->kthread.stack,
			     .stacks_below = layout->kthread.stacks_below,
			     .held = layout->kthread.carrier,
			     .leased_to = layout->lease.of_kthread,
			     .shared_role = layout->role_carrier,
			     .pool_role = layout->role_pool },
	};
	for (unsigned i = 0; i < REGISTER_COUNT; i++)
		settings->thread.registers[i] = layout->thread.registers[i];
	if (options->view->configure)
		options->view->configure(options, settings);
}

static bool is_needed(const struct view *view, const char *program)
{
	return g_str_has_prefix(program, "follow_") ||
	       g_strv_contains(view->kernel_programs, program) ||
	       !g_strcmp0(program, view->last_program) ||
	       !g_strcmp0(program, view->probes[0].program) ||
	       !g_strcmp0(program, view->probes[1].program);
}

static void size_maps(struct trace_bpf *programs, const struct view *view,
		      const struct trace_settings *settings)
{
	if (view->ring_bytes)
		bpf_map__set_max_entries(programs->maps.events, view->ring_bytes);
	if (settings->grouping == GROUP_NONE)
		bpf_map__set_max_entries(programs->maps.details, 1);
	if (!settings->wants_stacks)
		bpf_map__set_max_entries(programs->maps.calls_begun, 1);
	if (!settings->wants_futexes)
		bpf_map__set_max_entries(programs->maps.awaited_words, 1);
}

struct trace_bpf *programs_load(const struct trace_options *options, const struct layout *layout)
{
	struct bpf_program *program;

	verbose = options->verbose;
	libbpf_set_print(log_libbpf);
	struct trace_bpf *programs = trace_bpf__open();

	if (!programs)
		die("cannot open the eBPF programs: %s", g_strerror(errno));
	struct trace_settings *settings = (struct trace_settings *)&programs->rodata->settings;

	fill_settings(settings, options, layout);
	size_maps(programs, options->view, settings);
	bpf_object__for_each_program(program, programs->obj)
	{
		bpf_program__set_autoload(program,
					  is_needed(options->view, bpf_program__name(program)));
	}
	if (trace_bpf__load(programs))
		refused("load the eBPF programs", "CAP_BPF and CAP_PERFMON");
	return programs;
}

static void attach_tick(struct bpf_program *program, const struct trace_options *options)
{
	struct perf_event_attr clock = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(clock),
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = options->frequency ?
					 SECOND / options->frequency :
					 (uint64_t)options->threshold / TICKS_PER_THRESHOLD,
		.exclude_idle = true,
	};

	for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++) {
		int fd = (int)syscall(SYS_perf_event_open, &clock, ALL_PROCESSES, cpu, -1,
				      PERF_FLAG_FD_CLOEXEC);

		if ((fd < 0 || !bpf_program__attach_perf_event(program, fd)) &&
		    errno != ENODEV) /* the CPU is offline */
			refused("sample the CPUs", "CAP_PERFMON");
	}
}

static void attach_probes(struct trace_bpf *programs, const struct trace_options *options,
			  int library)
{
	const struct view *view = options->view;
	/* This stays valid when the file is replaced. */
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", library);

	for (size_t i = 0; i < G_N_ELEMENTS(view->probes) && view->probes[i].name; i++)
		if (!bpf_program__attach_usdt(bpf_object__find_program_by_name(
						      programs->obj, view->probes[i].program),
					      ALL_PROCESSES, path, "weft_marked",
					      options->sample ? "sample" : view->probes[i].name,
					      NULL))
			refused("attach to the runtime's probes",
				"CAP_PERFMON (on newer kernels, CAP_SYS_ADMIN)");
}

void programs_attach(struct trace_bpf *programs, const struct trace_options *options, int library)
{
	struct bpf_program *program;

	bpf_object__for_each_program(program, programs->obj)
	{
		if (!bpf_program__autoload(program) ||
		    !g_strcmp0(bpf_program__name(program), options->view->last_program))
			continue;
		if (bpf_program__type(program) == BPF_PROG_TYPE_PERF_EVENT)
			attach_tick(program, options);
		if (bpf_program__type(program) == BPF_PROG_TYPE_TRACING &&
		    !bpf_program__attach(program))
			refused("attach to the kernel's tracepoints", "CAP_BPF and CAP_PERFMON");
	}
	attach_probes(programs, options, library);
}

void programs_visit_threads(struct trace_bpf *programs, const char *name)
{
	struct bpf_link *link = bpf_program__attach_iter(
		bpf_object__find_program_by_name(programs->obj, name), NULL);
	int walk = link ? bpf_iter_create(bpf_link__fd(link)) : -1;
	char nothing;

	if (walk < 0)
		refused("list the kernel's threads", "CAP_BPF and CAP_PERFMON");
	while (read(walk, &nothing, 1) < 0 && errno == EAGAIN)
		continue;
	close(walk);
	bpf_link__destroy(link);
}
