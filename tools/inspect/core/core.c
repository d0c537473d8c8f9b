/* core.c - `weft core`: copies a core file, with the notes of an ordinary thread for each virtual
 * one. They bear the ids that glibc has stored, so a debugger finds their thread-local variables.
 */
#include <sys/user.h>

#include "commands.h"
#include "core/image.h"
#include "process/diversion.h"
#include "process/layout.h"

enum { LAST_KERNEL_ID = (1 << 22) - 1 };

struct core_options {
	const char *input, *output;
	bool json;
};

struct core_thread {
	pid_t id;
	char name[NAME_BYTES];
	const char *state;
	uint64_t address; /* of its record; 0 for a kernel thread of weft's */
	const struct image_thread *host;
	bool is_live; /* its registers are the host's */
};

struct core {
	struct image *image;
	struct reader memory;
	struct layout layout;
	GHashTable *hosts; /* from a thread's address to the image_thread that runs it */
	GArray *threads;   /* of struct core_thread */
	int signal;
};

static uint64_t peek(const struct core *core, uint64_t address, size_t size)
{
	return reader_peek(core->memory, address, size);
}

static struct user_regs_struct registers_of(const struct image_thread *host)
{
	struct user_regs_struct registers;

	memcpy(&registers, host->status.pr_reg, sizeof(registers));
	return registers;
}

static const struct image_thread *first_host(const struct core *core)
{
	return &g_array_index(core->image->threads, struct image_thread, 0);
}

static void read_layout(struct core *core)
{
	const struct image *image = core->image;
	uint64_t address = layout_find(core->memory, image->runtime_start, image->runtime_end);

	if (!image->runtime_start)
		die("%s is not from a process under weft: a debugger shows its threads as it is",
		    image->title);
	if (!address)
		die("%s lacks the runtime's memory: see coredump_filter in core(5)", image->title);
	const char *complaint = layout_read(&core->layout, core->memory, address);

	if (complaint)
		die("%s: %s", image->title, complaint);
	if (!peek(core, core->layout.active_at, 4))
		die("weft ran no virtual threads in %s: a debugger shows its threads as it is",
		    image->title);
}

/* By the GS base, since a note's id may be from another pid namespace. */
static void find_hosts(struct core *core)
{
	const struct layout *layout = &core->layout;

	core->hosts = g_hash_table_new(NULL, NULL);
	for (unsigned i = 0; i < core->image->threads->len; i++) {
		struct image_thread *host =
			&g_array_index(core->image->threads, struct image_thread, i);
		uint64_t record = registers_of(host).gs_base;
		uint64_t role = peek(core, record + layout->kthread.role, 4);
		uint64_t thread = peek(core, record + layout->kthread.current, 8);

		if (thread && (role == layout->role_carrier || role == layout->role_promoted))
			g_hash_table_insert(core->hosts, (void *)thread, host);
	}
}

static bool runs_program(const struct core *core, const struct core_thread *t)
{
	const struct layout *layout = &core->layout;
	struct user_regs_struct live = registers_of(t->host);
	uint64_t own_stack = peek(core, live.gs_base + layout->kthread.stack, 8);

	/* The runtime gives a thread its registers back to let it die, and on its way out it is
	 * still on the upper of its two stacks. */
	return live.rsp == peek(core, t->address + layout->thread.registers[RSP], 8) ||
	       (peek(core, live.gs_base + layout->kthread.program, 8) &&
		own_stack - live.rsp > layout->kthread.stacks_below / 2);
}

/* Was it the doing of the kernel thread that took it? Otherwise it was for the whole process. */
static bool signal_was_own(const struct core *core)
{
	int code = core->image->signal.si_code;

	return core->signal && ((code > 0 && code != SI_KERNEL) || code == SI_TKILL ||
				core->signal == SIGSEGV || core->signal == SIGTRAP);
}

static void add_thread(const struct thread_record *found, void *data)
{
	const char *record = found->bytes;
	struct core *core = data;
	const struct layout *layout = &core->layout;
	struct core_thread t = { .address = found->address,
				 .host = g_hash_table_lookup(core->hosts, (void *)found->address) };
	bool has_crashed = t.host == first_host(core) && signal_was_own(core);

	memcpy(&t.id, record + layout->thread.id, sizeof(t.id));
	memcpy(t.name, record + layout->thread.name, NAME_BYTES);
	t.is_live = has_crashed || (t.host && runs_program(core, &t));
	t.state = has_crashed							? "crashed" :
		  t.is_live							? "running" :
		  t.host							? "syscall" :
		  (uint8_t)record[layout->thread.state] == layout->state_parked ? "parked" :
										  "ready";
	g_array_append_val(core->threads, t);
}

static int rank_of(const struct core *core, const struct core_thread *t)
{
	return t->host == first_host(core) && t->is_live && core->signal ? 0 : 1;
}

/* Debuggers take the first for the one that had the signal. The main thread has the lowest id. */
static int compare_threads(const void *a, const void *b, void *core)
{
	const struct core_thread *one = a, *other = b;

	return rank_of(core, one) - rank_of(core, other) ?:
		       (one->id > other->id) - (one->id < other->id);
}

/* A fault of weft's own, outside any thread, must stay in view. */
static void keep_crashed_kthread(struct core *core)
{
	struct core_thread own = { .id = first_host(core)->status.pr_pid,
				   .name = "weft",
				   .state = "crashed",
				   .host = first_host(core),
				   .is_live = true };

	for (unsigned i = 0; i < core->threads->len; i++) {
		const struct core_thread *t = &g_array_index(core->threads, struct core_thread, i);

		if (t->host == own.host)
			return;
		own.id = t->id == own.id ? LAST_KERNEL_ID : own.id;
	}
	g_array_append_val(core->threads, own);
}

static void list_threads(struct core *core)
{
	core->threads = g_array_new(false, false, sizeof(struct core_thread));
	if (!layout_visit_threads(&core->layout, core->memory, add_thread, core) ||
	    !core->threads->len)
		die("%s lacks weft's table of threads, or that is damaged", core->image->title);
	if (signal_was_own(core))
		keep_crashed_kthread(core);
	g_array_sort_with_data(core->threads, compare_threads, core);
}

static void load_saved(const struct core *core, uint64_t thread, struct user_regs_struct *r)
{
	const struct layout *layout = &core->layout;
	unsigned long long *const places[REGISTER_COUNT] = {
		&r->rax, &r->rdx, &r->rcx, &r->rbx, &r->rsi, &r->rdi, &r->rbp, &r->rsp, &r->r8,
		&r->r9,	 &r->r10, &r->r11, &r->r12, &r->r13, &r->r14, &r->r15, &r->rip,
	};

	for (unsigned i = 0; i < REGISTER_COUNT; i++)
		*places[i] = peek(core, thread + layout->thread.registers[i], 8);
	r->eflags = peek(core, thread + layout->thread.eflags, 8);
	r->fs_base = peek(core, thread + layout->thread.fs_base, 8);
	r->gs_base = 0;
	r->orig_rax = -1;
}

static void append_saved_vectors(const struct core *core, uint64_t thread, GByteArray *notes)
{
	enum { X87_INITIAL_CONTROL = 0x37f };
	const struct layout *layout = &core->layout;
	struct user_fpregs_struct vectors = {
		.cwd = X87_INITIAL_CONTROL, .mxcsr = peek(core, thread + layout->thread.mxcsr, 4)
	};

	if (!peek(core, thread + layout->thread.saved_wide, 1) &&
	    reader_read(core->memory, thread + layout->thread.xmm, vectors.xmm_space, XMM_BYTES))
		notes_append(notes, "CORE", NT_FPREGSET, &vectors, sizeof(vectors));
}

static GByteArray *make_notes(const struct core *core)
{
	const GByteArray *shared = core->image->process_notes;
	GByteArray *notes = g_byte_array_new();

	for (unsigned i = 0; i < core->threads->len; i++) {
		const struct core_thread *t = &g_array_index(core->threads, struct core_thread, i);
		const struct image_thread *model = t->host ?: first_host(core);
		struct user_regs_struct registers = registers_of(model);
		struct elf_prstatus status = model->status;

		if (!t->is_live)
			load_saved(core, t->address, &registers);
		registers.rip = diversion_origin(core->memory, registers.rip);
		memcpy(status.pr_reg, &registers, sizeof(registers));
		status.pr_pid = t->id;
		status.pr_cursig = first_host(core)->status.pr_cursig;
		notes_append(notes, "CORE", NT_PRSTATUS, &status, sizeof(status));
		if (!i)
			g_byte_array_append(notes, shared->data, shared->len);
		/* The runtime leaves the vector registers alone until a thread is switched out. */
		if (t->host)
			g_byte_array_append(notes, t->host->other_notes->data,
					    t->host->other_notes->len);
		else
			append_saved_vectors(core, t->address, notes);
	}
	return notes;
}

static void print_as_json(const struct core *core, const char *output)
{
	json_t *threads = json_array();

	for (unsigned i = 0; i < core->threads->len; i++) {
		const struct core_thread *t = &g_array_index(core->threads, struct core_thread, i);

		json_array_append_new(threads, json_pack("{si so ss}", "id", t->id, "name",
							 name_json(t->name), "state", t->state));
	}
	print_json(json_pack("{so so so}", "output", text_json(output), "signal",
			     core->signal ? json_integer(core->signal) : json_null(), "threads",
			     threads));
}

static void print_text(const struct core *core, const char *output)
{
	const struct core_thread *first = &g_array_index(core->threads, struct core_thread, 0);
	g_autofree char *title = printable(output);

	printf("wrote %s: %u thread%s\n", title, core->threads->len,
	       core->threads->len == 1 ? "" : "s");
	if (signal_was_own(core))
		printf("thread %d \"%s\" got SIG%s\n", first->id, name_text(first->name).text,
		       sigabbrev_np(core->signal) ?: "?");
	else if (core->signal)
		printf("the process got SIG%s\n", sigabbrev_np(core->signal) ?: "?");
}

static error_t parse(int key, char *word, struct argp_state *state)
{
	struct core_options *options = state->input;

	if (key == KEY_JSON)
		options->json = true;
	else if (key == 'o' && (!*word || !strcmp(word, "-")))
		argp_error(state, "bad output '%s': a debugger needs a file", word);
	else if (key == 'o')
		options->output = word;
	else if (key == ARGP_KEY_ARG && !options->input)
		options->input = word;
	else if (key == ARGP_KEY_NO_ARGS)
		argp_error(state, "which core file?");
	else
		return ARGP_ERR_UNKNOWN;
	return 0;
}

static const struct argp parser = {
	.options = (const struct argp_option[]){ { "output", 'o', "FILE", 0,
						   "The file to write (CORE.weft)", 0 },
						 JSON_OPTION,
						 { 0 } },
	.parser = parse,
	.args_doc = "CORE",
	.doc = "Copies a core file, and makes every virtual thread an ordinary thread in the copy. "
	       "Then any debugger shows all stacks and thread-local variables. A core holds no names "
	       "of threads: --json lists them by id.\v"
	       "Examples:\n"
	       "  weft core core.1234 && gdb ./server core.1234.weft\n"
	       "  coredumpctl dump -o core mariadbd && weft core core -o threads.core",
};

int core_main(int argc, char **argv)
{
	struct core_options options = { 0 };
	static struct core core;

	argp_parse(&parser, argc, argv, 0, NULL, &options);
	g_autofree char *output = options.output ? g_strdup(options.output) :
						   g_strconcat(options.input, ".weft", NULL);

	core.image = image_open(options.input);
	core.memory = image_reader(core.image);
	core.signal = first_host(&core)->status.pr_cursig;
	core.signal = core.signal == SIGSTOP ? 0 : core.signal; /* a debugger has attached */
	read_layout(&core);
	find_hosts(&core);
	list_threads(&core);
	g_autoptr(GByteArray) notes = make_notes(&core);

	image_write(core.image, notes, output);
	if (options.json)
		print_as_json(&core, output);
	else
		print_text(&core, output);
	return EXIT_SUCCESS;
}
