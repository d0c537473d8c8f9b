#include "trace/profile/frames.h"

#include "process/proc.h"
#include "trace/profile/maps.h"

/* A new program maps its libraries meanwhile. */
#define LOADING_TIME (2 * SECOND)

struct process {
	struct unwinder *unwinder;
	pid_t parent; /* while it runs the same program */
	int64_t execed_at, listed_at;
};

static GHashTable *processes;

static void free_process(void *data)
{
	struct process *process = data;

	g_clear_pointer(&process->unwinder, unwinder_free);
	g_free(process);
}

static struct process *process_for(pid_t pid)
{
	void *key = GINT_TO_POINTER(pid);

	processes = processes ?: g_hash_table_new_full(NULL, NULL, NULL, free_process);
	if (!g_hash_table_contains(processes, key))
		g_hash_table_insert(processes, key, g_new0(struct process, 1));
	return g_hash_table_lookup(processes, key);
}

void frames_take_news(const struct event *event)
{
	pid_t pid = (pid_t)event->pid;
	struct process *process = process_for(pid);

	if (event->kind == EVENT_FORK) {
		process->parent = (pid_t)event->id;
	} else if (event->kind == EVENT_EXEC) {
		g_clear_pointer(&process->unwinder, unwinder_free);
		*process = (struct process){ .execed_at = (int64_t)event->time_ns };
	} else if (event->kind == EVENT_EXIT) {
		jit_map_retire(pid);
		g_hash_table_remove(processes, GINT_TO_POINTER(pid));
	}
}

static void list_libraries(struct process *process, pid_t pid)
{
	g_clear_pointer(&process->unwinder, unwinder_free);
	process->unwinder = unwinder_new(pid);
	process->listed_at = monotonic_ns();
}

static struct unwinder *unwinder_for(pid_t pid)
{
	struct process *process = process_for(pid);

	/* A child that has gone already had its parent's libraries. */
	if (!process->unwinder && process->parent && !process_is_alive(pid) &&
	    process_is_alive(process->parent))
		process = process_for(pid = process->parent);
	if (!process->unwinder)
		list_libraries(process, pid);
	return process->unwinder;
}

void frames_prepare(pid_t pid)
{
	unwinder_for(pid);
}

static bool is_unknown(const struct frame *frame)
{
	return !frame->left_out && !strcmp(frame->module, UNKNOWN_MODULE);
}

/* Whenever its age has doubled. */
static bool may_have_loaded_more(const struct process *process, const GPtrArray *found)
{
	int64_t age_then = process->listed_at - process->execed_at;
	bool has_unknown = false;

	if (!process->execed_at || age_then > LOADING_TIME ||
	    monotonic_ns() - process->listed_at < age_then)
		return false;
	for (unsigned i = 0; i < found->len; i++)
		has_unknown |= is_unknown(found->pdata[i]);
	return has_unknown;
}

GArray *frames_none(void)
{
	return g_array_new(false, false, sizeof(struct traced_frame));
}

static GArray *frames_of(pid_t pid, const struct stack *stack)
{
	g_autoptr(GPtrArray) found = unwind(unwinder_for(pid), stack);
	GArray *frames = frames_none();

	if (may_have_loaded_more(process_for(pid), found) && process_is_alive(pid)) {
		g_ptr_array_unref(found);
		list_libraries(process_for(pid), pid);
		found = unwind(unwinder_for(pid), stack);
	}
	for (unsigned i = 0; i < found->len; i++) {
		const struct frame *frame = found->pdata[i];
		struct traced_frame kept = { is_unknown(frame) ? NULL :
								 g_intern_string(frame->function),
					     g_intern_string(frame->module), frame->address, pid };

		if (!kept.function)
			jit_map_expect(pid);
		g_array_append_val(frames, kept);
	}
	return frames;
}

GArray *frames_of_event(const struct stack_event *event)
{
	struct stack stack = {
		.copy = event->stack,
		.copy_start = event->stack_start,
		.copy_size = MIN(event->stack_bytes, sizeof(event->stack)),
	};

	memcpy(stack.registers, event->registers, sizeof(stack.registers));
	/* The kernel's own workers, as of io_uring, have no stack in the program. */
	return stack.registers[RIP] ? frames_of((pid_t)event->event.pid, &stack) : frames_none();
}

GArray *frames_in_memory(pid_t pid, const __u64 registers[TRACE_REGISTERS])
{
	struct stack stack = { 0 };

	memcpy(stack.registers, registers, sizeof(stack.registers));
	return frames_of(pid, &stack);
}

struct traced_frame frame_at(pid_t pid, uint64_t address)
{
	g_autoptr(GArray) frames =
		frames_of(pid, &(struct stack){ .registers[RIP] = address, .copy = "" });

	return *frame_in(frames, 0);
}

/* A run of frames that have no name becomes one: past the first they are mostly guesses. */
void frames_name_late(GArray *frames)
{
	const char *unknown = g_intern_static_string(UNKNOWN_MODULE);
	unsigned kept = 0;

	for (unsigned i = 0; i < frames->len; i++) {
		struct traced_frame frame = *frame_in(frames, i);

		if (!frame.function && (frame.function = jit_map_name(frame.pid, frame.address)))
			frame.module = g_intern_static_string(JIT_MODULE);
		frame.function = frame.function ?: unknown;
		if (frame.function != unknown || !kept ||
		    frame_in(frames, kept - 1)->function != unknown)
			*frame_in(frames, kept++) = frame;
	}
	g_array_set_size(frames, kept);
}

char *variable_at(pid_t pid, uint64_t address)
{
	return unwinder_name_variable(unwinder_for(pid), address);
}

static GPtrArray *as_plain(const GArray *frames)
{
	GPtrArray *plain = g_ptr_array_new_with_free_func(g_free);

	for (unsigned i = 0; i < frames->len; i++) {
		const struct traced_frame *frame = frame_in(frames, i);
		const struct frame copy = { .address = frame->address,
					    .function = (char *)frame->function,
					    .module = (char *)frame->module };

		g_ptr_array_add(plain, g_memdup2(&copy, sizeof(copy)));
	}
	return plain;
}

void traced_frames_print(const GArray *frames)
{
	g_autoptr(GPtrArray) plain = as_plain(frames);

	frames_print(plain);
}

json_t *traced_frames_json(const GArray *frames)
{
	g_autoptr(GPtrArray) plain = as_plain(frames);

	return frames_json(plain);
}

guint traced_frames_hash(const GArray *frames)
{
	guint hash = 0;

	for (unsigned i = 0; i < frames->len; i++) {
		const struct traced_frame *frame = frame_in(frames, i);

		hash = hash * 31 + (guint)((uintptr_t)frame->function ?: frame->address);
	}
	return hash;
}

bool traced_frames_equal(const GArray *one, const GArray *other)
{
	for (unsigned i = 0; i < MIN(one->len, other->len); i++) {
		const struct traced_frame *a = frame_in(one, i), *b = frame_in(other, i);

		if (a->function != b->function || a->module != b->module ||
		    (!a->function && (a->address != b->address || a->pid != b->pid)))
			return false;
	}
	return one->len == other->len;
}
