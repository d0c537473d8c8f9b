/* dump.c - `weft dump`: every thread's stack, with equal stacks grouped, and deadlocks. */
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "commands.h"
#include "deadlock.h"
#include "process/files.h"
#include "process/jobs.h"

enum { MOST_ATTEMPTS = 100, RED_ZONE_BYTES = 128, MOST_BYTES_COPIED = 8 * MIB };

struct group {
	GPtrArray *frames, *threads;
};

struct dump {
	struct target *target;
	struct snapshot *snapshot;
	struct unwinder *unwinder;
	struct file_names file_names;
	GPtrArray *threads, *groups, *deadlocks, *jobs;
	GHashTable *group_by_frames;
};

static struct stack stack_at(const uint64_t registers[REGISTER_COUNT])
{
	struct stack stack = { .reads_on = true };

	memcpy(stack.registers, registers, sizeof(stack.registers));
	return stack;
}

/* A thread's stack ends at its TLS, and the main thread's where its mapping does. */
static struct stack copy_stack(pid_t pid, const uint64_t registers[REGISTER_COUNT], uint64_t tls)
{
	struct stack stack = stack_at(registers);
	uint64_t start = ALIGN_DOWN(registers[RSP], 8) - RED_ZONE_BYTES;
	size_t size = MIN(tls - start, MOST_BYTES_COPIED);
	struct iovec here = { g_malloc(size), size }, there = { (void *)start, size };
	ssize_t copied = process_vm_readv(pid, &here, 1, &there, 1, 0);

	stack.copy = here.iov_base;
	stack.copy_start = start;
	stack.copy_size = MAX(copied, 0);
	return stack;
}

/* What is kept of a carrier's stop. Unwinding comes afterwards, since libdw may ask a server. */
struct halt {
	struct stack live, saved; /* each has a copy only if it may be needed */
};

static void record_halt(const struct target *target, const struct thread_view *t,
			const struct user_regs_struct *r, struct halt *halt)
{
	const uint64_t live[REGISTER_COUNT] = { r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi,
						r->rbp, r->rsp, r->r8,	r->r9,	r->r10, r->r11,
						r->r12, r->r13, r->r14, r->r15, r->rip };

	if (t->activity == RUNNING)
		halt->live = copy_stack(target->pid, live, r->fs_base);
	if (t->activity != RUNNING ||
	    (r->rip >= target->runtime_start && r->rip < target->runtime_end))
		halt->saved = copy_stack(target->pid, t->registers, r->fs_base);
}

/* Stops the thread's carrier for as long as it takes to copy its stack. */
static struct halt halt_carrier(struct dump *dump, struct thread_view *t)
{
	pid_t tid = t->carrier->tid;
	struct user_regs_struct r;
	struct halt halt = { 0 };
	siginfo_t stop = { 0 };

	/* The id comes from the target's memory, so it must be shown to be one of its threads.
	 * Another user's may not be signalled, but the kernel looks for it first. */
	if ((tgkill(dump->target->pid, tid, 0) && errno != EPERM) ||
	    ptrace(PTRACE_SEIZE, tid, NULL, NULL))
		return halt;
	/* Taking the report of a stop would lose its signal, should this process be killed now. */
	if (!ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) &&
	    !waitid(P_PID, tid, &stop, WEXITED | WSTOPPED | WNOWAIT | __WALL) &&
	    !ptrace(PTRACE_GETREGS, tid, NULL, &r) &&
	    thread_refresh(dump->target, dump->snapshot, t) && t->carrier && t->carrier->tid == tid)
		record_halt(dump->target, t, &r, &halt);
	/* If a signal stopped it first, the signal goes on its way. */
	long signal = stop.si_code == CLD_TRAPPED && stop.si_status < NSIG ? stop.si_status : 0;

	if (ptrace(PTRACE_DETACH, tid, NULL, signal))
		waitpid(tid, NULL, __WALL | WNOHANG); /* it has ended */
	return halt;
}

/* NULL if the carrier cannot be stopped, or the thread has gone. */
static GPtrArray *unwind_on_carrier(struct dump *dump, struct thread_view *t)
{
	struct halt halt = halt_carrier(dump, t);
	GPtrArray *frames = halt.live.copy ? unwind(dump->unwinder, &halt.live) : NULL;

	/* On its way out, the runtime has no caller, but the saved registers still hold. */
	if (halt.saved.copy && (!frames || frames->len == 1)) {
		g_clear_pointer(&frames, g_ptr_array_unref);
		frames = unwind(dump->unwinder, &halt.saved);
	}
	g_free((void *)halt.live.copy);
	g_free((void *)halt.saved.copy);
	return frames;
}

/* NULL if the thread ran meanwhile, which leaves a stack torn. */
static GPtrArray *unwind_saved(struct dump *dump, const struct thread_view *t)
{
	struct thread_view after = *t;
	bool in_call = t->activity == IN_SYSCALL;
	/* A thread that repeats a call has the same registers each time, but not in between. */
	uint64_t events = in_call ? carrier_events(dump->target, t->carrier) : 0;
	struct stack stack = stack_at(t->registers);
	GPtrArray *frames = unwind(dump->unwinder, &stack);
	bool whole = !in_call ?
			     thread_is_unchanged(dump->target, t) :
			     thread_refresh(dump->target, dump->snapshot, &after) &&
				     after.activity == IN_SYSCALL && after.left_at == t->left_at &&
				     thread_has_same_registers(dump->target, t) &&
				     carrier_events(dump->target, t->carrier) == events;

	if (!whole)
		g_clear_pointer(&frames, g_ptr_array_unref);
	return frames;
}

/* Brings the view up to the moment of its stack. NULL if the thread has exited. */
static GPtrArray *capture(struct dump *dump, struct thread_view *t)
{
	for (unsigned attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
		/* Stopping a carrier can interrupt a call, so that is for threads that are in none,
		 * or that never keep still. */
		bool stop = t->activity == RUNNING || (t->carrier && attempt >= MOST_ATTEMPTS / 2);
		GPtrArray *frames = stop ? unwind_on_carrier(dump, t) : unwind_saved(dump, t);

		if (frames)
			return frames;
		if (!thread_refresh(dump->target, dump->snapshot, t))
			return NULL;
	}
	return g_ptr_array_new();
}

/* A kernel thread that has the thread's table of descriptors. The first may have ended. */
static pid_t kthread_for(const struct dump *dump, const struct thread_view *t)
{
	const GArray *all = dump->snapshot->carriers;

	for (unsigned i = 0; t->own_kthread && i < all->len; i++)
		if (g_array_index(all, struct carrier_view, i).address == t->own_kthread)
			return g_array_index(all, struct carrier_view, i).tid;
	return all->len ? g_array_index(all, struct carrier_view, 0).tid : dump->target->pid;
}

static void add_thread(const struct thread_view *view, void *data)
{
	struct dump *dump = data;
	struct thread_view latest = *view;
	GPtrArray *frames = capture(dump, &latest);

	if (!frames)
		return;
	struct dumped_thread *t = g_new0(struct dumped_thread, 1);
	struct group *group = g_hash_table_lookup(dump->group_by_frames, frames);

	if (group) {
		g_ptr_array_unref(frames);
	} else {
		group = g_new(struct group, 1);
		*group = (struct group){ frames, g_ptr_array_new() };
		g_hash_table_insert(dump->group_by_frames, frames, group);
		g_ptr_array_add(dump->groups, group);
	}
	t->view = latest;
	t->files = files_awaited(&dump->file_names, kthread_for(dump, &latest), &latest);
	g_ptr_array_add(group->threads, t);
	g_ptr_array_add(dump->threads, t);
}

static struct label wait_of(const struct dump *dump, const struct dumped_thread *t)
{
	const struct thread_view *v = &t->view;
	struct label label;

	if (!t->waits_for)
		return wait_text(&dump->target->layout, v->activity, v->reason, v->call,
				 v->registers[RDI]);
	if (t->joins)
		g_snprintf(label.text, sizeof(label.text), "the end of thread %d",
			   t->waits_for->view.id);
	else
		g_snprintf(label.text, sizeof(label.text), "mutex 0x%lx held by thread %d",
			   v->registers[RDI], t->waits_for->view.id);
	return label;
}

static void print_thread(const struct dump *dump, const struct dumped_thread *t)
{
	struct label wait = wait_of(dump, t);

	printf("  %d \"%s\" %s%s for %s%s%s", t->view.id, name_text(t->view.name).text,
	       t->view.promoted ? "promoted, " :
	       t->view.leased	? "leased, " :
				  "",
	       activity_name(t->view.activity), duration_text((double)t->view.for_ns).text,
	       *wait.text ? ": " : "", wait.text);
	for (unsigned i = 0, shown = 0; t->files && i < t->files->len; i++) {
		const char *name = g_array_index(t->files, struct awaited_file, i).name;
		g_autofree char *safe = name ? printable(name) : NULL;

		if (safe)
			printf("%s \"%s\"", shown++ ? "," : " on", safe);
	}
	putchar('\n');
}

static void print_text(const struct dump *dump)
{
	printf("process %d: %u threads, %u distinct stacks, %u deadlocks\n", dump->target->pid,
	       dump->threads->len, dump->groups->len, dump->deadlocks->len);
	for (unsigned i = 0; i < dump->deadlocks->len; i++) {
		const struct dumped_thread *t = dump->deadlocks->pdata[i];

		puts("\ndeadlock:");
		do
			print_thread(dump, t);
		while ((t = t->waits_for) != dump->deadlocks->pdata[i]);
	}
	for (unsigned i = 0; i < dump->groups->len; i++) {
		const struct group *group = dump->groups->pdata[i];

		printf("\n%u thread%s:\n", group->threads->len,
		       group->threads->len == 1 ? "" : "s");
		for (unsigned k = 0; k < group->threads->len; k++)
			print_thread(dump, group->threads->pdata[k]);
		frames_print(group->frames);
		if (!group->frames->len)
			puts("    (no stack: it never kept still, or its carrier has another tracer)");
	}
	jobs_print(dump->unwinder, dump->jobs);
}

static json_t *files_json(const GArray *files)
{
	json_t *array = json_array();

	for (unsigned i = 0; files && i < files->len; i++) {
		const struct awaited_file *file = &g_array_index(files, struct awaited_file, i);

		json_array_append_new(
			array, json_pack("{so so}", "fd",
					 file->fd < 0 ? json_null() : json_integer(file->fd),
					 "name", file->name ? text_json(file->name) : json_null()));
	}
	return array;
}

static json_t *thread_json(const struct dump *dump, const struct dumped_thread *t, unsigned stack)
{
	const struct thread_view *v = &t->view;
	const char *reason = layout_reason(&dump->target->layout, v->reason);

	return json_pack(
		"{si so ss ss? ss so so so sb sb si so}", "id", v->id, "name", name_json(v->name),
		"state", activity_name(v->activity), "reason", v->carrier ? NULL : reason, "wait",
		wait_of(dump, t).text, "waits_for_thread",
		t->waits_for ? json_integer(t->waits_for->view.id) : json_null(), "for_ns",
		count_json(v->for_ns), "cpu_ns", count_json(v->cpu_ns), "promoted", v->promoted,
		"leased", v->leased, "stack", stack, "files", files_json(t->files));
}

static json_t *deadlocks_json(const struct dump *dump)
{
	json_t *cycles = json_array();

	for (unsigned i = 0; i < dump->deadlocks->len; i++) {
		const struct dumped_thread *t = dump->deadlocks->pdata[i];
		json_t *ids = json_array();

		do
			json_array_append_new(ids, json_integer(t->view.id));
		while ((t = t->waits_for) != dump->deadlocks->pdata[i]);
		json_array_append_new(cycles, ids);
	}
	return cycles;
}

static void print_member(const char *before, json_t *value)
{
	fputs(before, stdout);
	json_dumpf(value, stdout, JSON_ENSURE_ASCII);
	json_decref(value);
}

/* A thread at a time, since a tree of a million would take gigabytes. */
static void print_as_json(const struct dump *dump)
{
	json_t *stacks = json_array();

	printf("{\"pid\": %d, \"threads\": [", dump->target->pid);
	for (unsigned i = 0; i < dump->groups->len; i++) {
		const struct group *group = dump->groups->pdata[i];

		for (unsigned k = 0; k < group->threads->len; k++)
			print_member(i || k ? ", " : "",
				     thread_json(dump, group->threads->pdata[k], i));
		json_array_append_new(stacks, json_pack("{si so}", "threads", group->threads->len,
							"frames", frames_json(group->frames)));
	}
	print_member("], \"stacks\": ", stacks);
	print_member(", \"deadlocks\": ", deadlocks_json(dump));
	print_member(", \"jobs\": ", jobs_json(dump->unwinder, dump->jobs));
	puts("}");
}

/* The rare stacks are mostly the ones that matter, so they come first. */
static int compare_groups(const void *a, const void *b)
{
	const struct group *const *one = a, *const *other = b;

	return (int)(*one)->threads->len - (int)(*other)->threads->len;
}

static error_t parse(int key, char *word, struct argp_state *state)
{
	return key == ARGP_KEY_ARG ? ARGP_ERR_UNKNOWN :
				     arguments_parse(state->input, key, word, state);
}

static const struct argp parser = {
	.options = (const struct argp_option[]){ PID_OPTION, JSON_OPTION, { 0 } },
	.parser = parse,
	.args_doc = "-p PID",
	.doc = "Prints every virtual thread of a process: its stack, what it waits for and for how "
	       "long. Equal stacks are grouped, and cycles of mutexes and joins are named. The process "
	       "keeps running.\v"
	       "Examples:\n"
	       "  weft dump -p 1234 | less\n"
	       "  weft dump -p 1234 --json | jq .deadlocks",
};

int dump_main(int argc, char **argv)
{
	struct arguments arguments = { 0 };

	argp_parse(&parser, argc, argv, 0, NULL, &arguments);
	struct dump dump = {
		.target = target_open(arguments.pid),
		.unwinder = unwinder_new(arguments.pid),
		.file_names.pid = arguments.pid,
		.threads = g_ptr_array_new(),
		.groups = g_ptr_array_new(),
		.group_by_frames = g_hash_table_new(frames_hash, frames_equal),
	};

	dump.snapshot = snapshot_take(dump.target);
	if (!dump.snapshot || !target_visit_threads(dump.target, dump.snapshot, add_thread, &dump))
		target_lost(dump.target);
	if (dump.snapshot->fallback)
		die("process %d has no virtual threads: %s", arguments.pid,
		    dump.snapshot->fallback);
	if (!dump.snapshot->active)
		die("weft is loaded in process %d, but runs no virtual threads there",
		    arguments.pid);
	if (dump.file_names.was_denied)
		error(0, 0,
		      "files have no names: that takes the process's user, or CAP_DAC_READ_SEARCH");
	dump.deadlocks = deadlocks_find(dump.target, dump.threads);
	dump.jobs = jobs_read(dump.target);
	g_ptr_array_sort(dump.groups, compare_groups);
	if (arguments.json)
		print_as_json(&dump);
	else
		print_text(&dump);
	return EXIT_SUCCESS;
}
