#include "process/stack.h"

#include <elfutils/libdwfl.h>
#include <fcntl.h>

#include "process/diversion.h"
#include "process/proc.h"
#include "process/symbols.h"

char *demangle(const char *name, char *buffer, size_t *size, int *status) __asm__("__cxa_demangle");

enum { MOST_FRAMES_WALKED = 1 << 20 };

struct unwinder {
	Dwfl *modules;
	pid_t pid;
	bool attached;
	int64_t listed_at;
	GHashTable *frames;  /* by address, since naming one takes a while */
	GHashTable *origins; /* likewise, since most threads stand at a few addresses */
	struct stack stack;
	GPtrArray *found;
	uint64_t page_start;
	char page[PAGE_BYTES];
};

static const char deleted_mark[] = " (deleted)";

/* A way to a file that has been deleted or replaced since it was mapped at `base`. Any file but the
 * program's own takes CAP_CHECKPOINT_RESTORE. */
static char *path_of_deleted(pid_t pid, const char *name, uint64_t base)
{
	g_autofree char *program = g_strdup_printf("/proc/%d/exe", pid);
	g_autofree char *program_name = g_file_read_link(program, NULL);

	if (!g_strcmp0(program_name, name))
		return g_steal_pointer(&program);
	g_autofree char *maps = process_file(pid, "maps");

	for (char *rest = maps, *line; (line = strsep(&rest, "\n"));)
		if (g_ascii_strtoull(line, &line, 16) == base && *line == '-')
			return g_strdup_printf("/proc/%d/map_files/%lx-%lx", pid, base,
					       g_ascii_strtoull(line + 1, NULL, 16));
	return g_strdup("");
}

/* Prefers the file as the process sees it, which may be in another mount namespace. */
static int find_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
		     char **path, Elf **elf)
{
	const struct unwinder *unwinder = *data;
	pid_t task = process_task(unwinder->pid);
	g_autofree char *inside = g_str_has_suffix(name, deleted_mark) ?
					  path_of_deleted(task, name, base) :
					  g_strdup_printf("/proc/%d/root%s", task, name);
	int fd = g_file_test(inside, G_FILE_TEST_IS_REGULAR) ?
			 open(inside, O_RDONLY | O_CLOEXEC | O_NONBLOCK) :
			 -1;

	if (fd < 0)
		return dwfl_linux_proc_find_elf(module, data, name, base, path, elf);
	*path = strdup(name);
	return fd;
}

static pid_t no_next_thread(Dwfl *modules G_GNUC_UNUSED, void *unwinder G_GNUC_UNUSED,
			    void **thread G_GNUC_UNUSED)
{
	return 0;
}

static bool get_thread(Dwfl *modules G_GNUC_UNUSED, pid_t id G_GNUC_UNUSED, void *unwinder,
		       void **thread)
{
	*thread = unwinder;
	return true;
}

static bool read_word(Dwfl *modules G_GNUC_UNUSED, Dwarf_Addr address, Dwarf_Word *word, void *data)
{
	struct unwinder *unwinder = data;
	const struct stack *stack = &unwinder->stack;
	uint64_t page = ALIGN_DOWN(address, PAGE_BYTES), offset = address - stack->copy_start;

	if (address % sizeof(*word))
		return false;
	if (offset < stack->copy_size && stack->copy_size - offset >= sizeof(*word)) {
		memcpy(word, (const char *)stack->copy + offset, sizeof(*word));
		return true;
	}
	if (stack->copy && !stack->reads_on)
		return false;
	if (page != unwinder->page_start &&
	    !process_read(unwinder->pid, page, unwinder->page, PAGE_BYTES))
		return false;
	unwinder->page_start = page;
	memcpy(word, unwinder->page + (address - page), sizeof(*word));
	return true;
}

static bool set_registers(Dwfl_Thread *thread, void *data)
{
	const struct unwinder *unwinder = data;

	return dwfl_thread_state_registers(thread, 0, REGISTER_COUNT, unwinder->stack.registers);
}

static int adopt_module(Dwfl_Module *module G_GNUC_UNUSED, void **data,
			const char *name G_GNUC_UNUSED, Dwarf_Addr base G_GNUC_UNUSED,
			void *unwinder)
{
	*data = unwinder;
	return DWARF_CB_OK;
}

/* libdw finds the vDSO by /proc/PID/auxv, which CAP_SYS_PTRACE alone does not open. */
static void report_all_but_vdso(struct unwinder *unwinder)
{
	g_autofree char *path = process_path(unwinder->pid, "maps");
	FILE *maps = fopen(path, "re");

	if (!maps)
		return;
	dwfl_linux_proc_maps_report(unwinder->modules, maps);
	fclose(maps);
}

static void list_modules(struct unwinder *unwinder)
{
	static const Dwfl_Thread_Callbacks callbacks = {
		.next_thread = no_next_thread,
		.get_thread = get_thread,
		.memory_read = read_word,
		.set_initial_registers = set_registers,
	};

	/* Adding keeps what is known of a process that has exited meanwhile. */
	dwfl_report_begin_add(unwinder->modules);
	if (dwfl_linux_proc_report(unwinder->modules, process_task(unwinder->pid)) == EACCES)
		report_all_but_vdso(unwinder);
	dwfl_report_end(unwinder->modules, NULL, NULL);
	dwfl_getmodules(unwinder->modules, adopt_module, unwinder, 0);
	if (!unwinder->attached)
		unwinder->attached = dwfl_attach_state(unwinder->modules, NULL, unwinder->pid,
						       &callbacks, unwinder);
	g_hash_table_remove_all(unwinder->origins);
	unwinder->listed_at = monotonic_ns();
}

static void free_frame(void *data)
{
	struct frame *frame = data;

	g_free(frame->function);
	g_free(frame->module);
	g_free(frame);
}

struct unwinder *unwinder_new(pid_t pid)
{
	static const Dwfl_Callbacks callbacks = { .find_elf = find_file,
						  .find_debuginfo = dwfl_standard_find_debuginfo };
	struct unwinder *unwinder = g_new0(struct unwinder, 1);

	unwinder->pid = pid;
	unwinder->frames = g_hash_table_new_full(NULL, NULL, NULL, free_frame);
	unwinder->origins = g_hash_table_new(NULL, NULL);
	unwinder->modules = dwfl_begin(&callbacks);
	if (!unwinder->modules)
		die("libdw: %s", dwfl_errmsg(-1));
	list_modules(unwinder);
	return unwinder;
}

void unwinder_free(struct unwinder *unwinder)
{
	dwfl_end(unwinder->modules);
	g_hash_table_destroy(unwinder->frames);
	g_hash_table_destroy(unwinder->origins);
	g_free(unwinder);
}

static char *function_name(const char *symbol)
{
	g_autofree char *unversioned = g_strndup(symbol, strcspn(symbol, "@"));
	int status;
	char *plain =
		g_str_has_prefix(symbol, "_Z") ? demangle(unversioned, NULL, NULL, &status) : NULL;
	char *name = printable(plain ?: unversioned);

	free(plain);
	return name;
}

static struct frame *name_frame(struct unwinder *unwinder, uint64_t address)
{
	Dwfl_Module *module = dwfl_addrmodule(unwinder->modules, address);
	struct frame *frame = g_new0(struct frame, 1);
	Dwarf_Addr start = 0, end = 0;
	const char *path = dwfl_module_info(module, NULL, &start, &end, NULL, NULL, NULL, NULL);
	uint64_t offset;
	const char *name = module_symbol(module, address, &offset);

	frame->address = address;
	frame->module = printable(path && address < end ? basename(path) : UNKNOWN_MODULE);
	if (g_str_has_suffix(frame->module, deleted_mark))
		frame->module[strlen(frame->module) - strlen(deleted_mark)] = '\0';
	if (name)
		frame->function = function_name(name);
	else
		frame->function = g_strdup_printf("%s+0x%lx", frame->module,
						  address < end ? address - start : address);
	return frame;
}

const struct frame *unwinder_function(struct unwinder *unwinder, uint64_t address)
{
	struct frame *frame = g_hash_table_lookup(unwinder->frames, (void *)address);

	if (!frame) {
		frame = name_frame(unwinder, address);
		g_hash_table_insert(unwinder->frames, (void *)address, frame);
	}
	return frame;
}

static void add_frame(struct unwinder *unwinder, uint64_t address)
{
	g_ptr_array_add(unwinder->found, (void *)unwinder_function(unwinder, address));
}

static int visit_frame(Dwfl_Frame *state, void *data)
{
	struct unwinder *unwinder = data;
	Dwarf_Addr address;
	bool interrupted;

	if (!dwfl_frame_pc(state, &address, &interrupted))
		return DWARF_CB_ABORT;
	add_frame(unwinder, address - !interrupted); /* a return address may be past the function */
	return unwinder->found->len < MOST_FRAMES_WALKED ? DWARF_CB_OK : DWARF_CB_ABORT;
}

/* Of a runaway recursion the two ends tell the story, so a mark replaces the middle. */
static void shorten(struct unwinder *unwinder)
{
	enum { OUTER_FRAMES = 64, MARK_AT = MAX_FRAMES - OUTER_FRAMES - 1 };
	GPtrArray *found = unwinder->found;
	bool is_whole = found->len < MOST_FRAMES_WALKED;
	unsigned left_out = found->len - MARK_AT - (is_whole ? OUTER_FRAMES : 0);
	void *key = (void *)(is_whole ? ~(uint64_t)left_out : UINT64_MAX); /* no code lies there */

	if (!g_hash_table_contains(unwinder->frames, key)) {
		struct frame mark = { .function =
					      g_strdup_printf("[%u%s frames left out]", left_out,
							      is_whole ? "" : " or more"),
				      .module = g_strdup(UNKNOWN_MODULE),
				      .left_out = left_out };

		g_hash_table_insert(unwinder->frames, key, g_memdup2(&mark, sizeof(mark)));
	}
	g_ptr_array_remove_range(found, MARK_AT + 1, left_out - 1);
	found->pdata[MARK_AT] = g_hash_table_lookup(unwinder->frames, key);
}

static uint64_t origin_of(struct unwinder *unwinder, uint64_t address)
{
	if (!g_hash_table_contains(unwinder->origins, (void *)address))
		g_hash_table_insert(
			unwinder->origins, (void *)address,
			(void *)diversion_origin(process_reader(unwinder->pid), address));
	return (uint64_t)g_hash_table_lookup(unwinder->origins, (void *)address);
}

GPtrArray *unwind(struct unwinder *unwinder, const struct stack *stack)
{
	/* The process may have loaded libraries since. */
	if (stack->copy && monotonic_ns() - unwinder->listed_at > SECOND)
		list_modules(unwinder);
	unwinder->stack = *stack;
	unwinder->stack.registers[RIP] = origin_of(unwinder, stack->registers[RIP]);
	unwinder->page_start = 1;
	unwinder->found = g_ptr_array_new();
	dwfl_getthread_frames(unwinder->modules, unwinder->pid, visit_frame, unwinder);
	if (!unwinder->found->len)
		add_frame(unwinder, stack->registers[RIP]);
	if (unwinder->found->len > MAX_FRAMES)
		shorten(unwinder);
	return unwinder->found;
}

struct module_search {
	uint64_t address, start;
	Dwfl_Module *module;
};

/* Zeroed variables lie past the end of their module's file. */
static int keep_nearest(Dwfl_Module *module, void **data G_GNUC_UNUSED,
			const char *path G_GNUC_UNUSED, Dwarf_Addr start, void *wanted)
{
	struct module_search *search = wanted;

	if (search->start < start && start <= search->address)
		*search = (struct module_search){ search->address, start, module };
	return DWARF_CB_OK;
}

char *unwinder_name_variable(struct unwinder *unwinder, uint64_t address)
{
	struct module_search search = { .address = address };
	uint64_t offset = 0;

	dwfl_getmodules(unwinder->modules, keep_nearest, &search, 0);
	const char *symbol = module_symbol(search.module, address, &offset);
	g_autofree char *name = symbol ? function_name(symbol) : NULL;

	return offset ? g_strdup_printf("%s+0x%lx", name, offset) : g_steal_pointer(&name);
}

void frames_print(const GPtrArray *frames)
{
	for (unsigned i = 0, depth = 0; i < frames->len; i++) {
		const struct frame *frame = frames->pdata[i];

		if (frame->left_out)
			printf("    %s\n", frame->function);
		else if (g_str_has_prefix(frame->function, frame->module) &&
			 frame->function[strlen(frame->module)] == '+')
			printf("    #%-2u %s\n", depth, frame->function);
		else
			printf("    #%-2u %s (%s)\n", depth, frame->function, frame->module);
		depth += frame->left_out ?: 1;
	}
}

json_t *frames_json(const GPtrArray *frames)
{
	json_t *array = json_array();

	for (unsigned i = 0; i < frames->len; i++) {
		const struct frame *frame = frames->pdata[i];

		json_array_append_new(array, json_pack("{ss ss so}", "function", frame->function,
						       "module", frame->module, "address",
						       json_sprintf("0x%lx", frame->address)));
	}
	return array;
}

guint frames_hash(const void *frames)
{
	const GPtrArray *array = frames;
	guint hash = 0;

	for (unsigned i = 0; i < array->len; i++)
		hash = hash * 31 + g_direct_hash(array->pdata[i]);
	return hash;
}

gboolean frames_equal(const void *a, const void *b)
{
	const GPtrArray *one = a, *other = b;

	return one->len == other->len &&
	       (!one->len || !memcmp(one->pdata, other->pdata, one->len * sizeof(void *)));
}
