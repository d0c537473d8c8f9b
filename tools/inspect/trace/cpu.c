/* cpu.c - the `cpu` view. A sample goes to the thread that a kernel thread works for, wherever that
 * thread itself is: on a carrier, on a kernel thread of its own, or parked for the pool. */
#include <sys/syscall.h>

#include "trace/profile/maps.h"
#include "trace/profile/profile.h"

enum share { OF_PROGRAM, OF_KERNEL, OF_WEFT, SHARES };

static const char *const share_names[SHARES] = { "program", "kernel", "weft" };

static struct {
	struct profile *stacks;
	uint64_t samples[SHARES];
} state;

/* The runtime makes these in place of a thread's own call, and next to never for itself. */
static bool is_substitute(long call)
{
	static const long calls[] = { SYS_read,	       SYS_write,      SYS_readv,   SYS_writev,
				      SYS_recvfrom,    SYS_sendto,     SYS_recvmsg, SYS_sendmsg,
				      SYS_preadv2,     SYS_pwritev2,   SYS_accept4, SYS_poll,
				      SYS_ppoll,       SYS_epoll_wait, SYS_openat2, SYS_epoll_pwait,
				      SYS_epoll_pwait2 };

	for (size_t i = 0; i < G_N_ELEMENTS(calls); i++)
		if (call == calls[i])
			return true;
	return false;
}

/* Is the kernel doing what it would do for a kernel thread? Sleeping and waking are weft's. */
static bool works_for_program(const struct event *sample)
{
	if (sample->flags & HAS_NO_THREAD)
		return sample->live_call == SYS_io_uring_enter || sample->live_call == SYS_sendto ||
		       sample->live_call == SYS_sendmsg;
	if (!(sample->flags & IN_RUNTIME)) /* from the program's code, a call is a trap */
		return sample->flags & IS_KERNEL_THREAD || sample->live_call < 0;
	return sample->call != NOT_IN_CALL && sample->live_call != SYS_futex &&
	       (sample->live_call == sample->call || is_substitute(sample->live_call));
}

static void insert_label(GArray *frames, unsigned index, const char *text, const char *module)
{
	struct traced_frame label = { g_intern_static_string(text), g_intern_static_string(module),
				      0, 0 };

	g_array_insert_val(frames, index, label);
}

/* Puts "[weft]" below what is weft's. Returns whose the sample is. */
static enum share mark_runtime(GArray *frames, const struct stack_event *stack)
{
	const struct event *sample = &stack->event;
	unsigned own = 0;

	if (stack->kernel_frames && works_for_program(sample)) {
		if (sample->flags & HAS_NO_THREAD) {
			g_array_set_size(frames, 0);
			insert_label(frames, 0, "[ring]", KERNEL_MODULE);
		}
		return OF_KERNEL;
	}
	if (sample->flags & HAS_SAVED_REGISTERS) {
		struct traced_frame leaf = frame_at((pid_t)sample->pid, sample->live_ip);

		g_array_prepend_val(frames, leaf);
		own = 1;
	} else if (sample->flags & IN_RUNTIME) {
		own = frames->len;
	}
	while (own < frames->len && is_runtime_frame(frame_in(frames, own)))
		own++;
	if (!own && !stack->kernel_frames)
		return OF_PROGRAM;
	insert_label(frames, own, "[weft]", "libweft.so");
	return OF_WEFT;
}

static void add_kernel_frames(GArray *frames, const struct stack_event *stack)
{
	const char *module = g_intern_static_string(KERNEL_MODULE);
	unsigned added = 0;

	for (unsigned i = 0; i < MIN(stack->kernel_frames, TRACE_KERNEL_FRAMES); i++) {
		/* A return address may be past its function. */
		struct traced_frame frame = { kernel_function(stack->kernel[i] - !!i), module,
					      stack->kernel[i], 0 };

		if (frame.function)
			g_array_insert_val(frames, added++, frame);
	}
	if (stack->kernel_frames && !added)
		insert_label(frames, 0, KERNEL_MODULE, KERNEL_MODULE);
}

static double period_ns(const struct session *session)
{
	return (double)SECOND / (double)session->options->frequency;
}

static void begin(struct session *session)
{
	kernel_function(0); /* reads the names, which takes a while */
	if (session->options->common.pid)
		frames_prepare(session->options->common.pid);
	state.stacks = profile_new();
}

static void take(struct session *session, const struct event *event)
{
	const struct stack_event *stack = (const struct stack_event *)event;

	if (!is_chosen_thread(session->options, event))
		return;
	g_autoptr(GArray) frames = frames_of_event(stack);
	struct site site = site_for(session, event);

	state.samples[mark_runtime(frames, stack)]++;
	add_kernel_frames(frames, stack);
	site.frames = frames;
	site.count = 1;
	site.ns = period_ns(session);
	profile_add(state.stacks, &site);
}

static void report(struct session *session, json_t *json)
{
	uint64_t all =
		state.samples[OF_PROGRAM] + state.samples[OF_KERNEL] + state.samples[OF_WEFT];
	g_autoptr(GString) shares = g_string_new(NULL);

	profile_name_late(&state.stacks);
	for (enum share i = 0; i < SHARES; i++) {
		g_autofree char *key = g_strconcat(share_names[i], "_ns", NULL);

		if (json)
			put(json, key,
			    count_json((uint64_t)((double)state.samples[i] * period_ns(session))));
		g_string_append_printf(shares, "%s %s %.1f%%", i ? "," : ":", share_names[i],
				       100.0 * (double)state.samples[i] / (double)MAX(all, 1));
		state.samples[i] = 0;
	}
	if (json) {
		put(json, "samples", count_json(all));
		put(json, "stacks", profile_json(state.stacks));
	}
	profile_publish(session, state.stacks);
	if (!json)
		error(0, 0, "%lu samples, %s of CPU time%s", all,
		      duration_text((double)all * period_ns(session)).text, all ? shares->str : "");
}

const struct view cpu_view = {
	.name = "cpu",
	.kernel_programs = { "cpu_tick" },
	.sections = { "cpu" },
	.takes = TAKES_FREQUENCY | TAKES_FORMAT | TAKES_THREAD | TAKES_THREADS_APART |
		 WORKS_NATIVELY,
	.ring_bytes = 64 * MIB,
	.begin = begin,
	.take = take,
	.report = report,
};
