#include "process/layout.h"

#include <gelf.h>

#include "base/cause.h"
#include "base/histogram.h"

enum { WORD = sizeof(uint64_t), MAX_CHUNKS = 1 << 16 };

const char *const policy_words[] = { "auto", "virtual", "kernel", NULL };

/* The first, about the description that is being parsed. */
static char *complaint;

static char *damage_text(const char *name)
{
	g_autofree char *safe = printable(name);

	return g_strdup_printf("the runtime's description is damaged at '%s'", safe);
}

static uint64_t damaged(const char *name)
{
	complaint = complaint ?: damage_text(name);
	return 0;
}

static uint64_t value_of(GHashTable *entries, const char *name, uint64_t most)
{
	const uint64_t *value = g_hash_table_lookup(entries, name);

	return value && *value <= most ? *value : damaged(name);
}

static uint64_t size_of(GHashTable *entries, const char *name, uint64_t least)
{
	uint64_t size = value_of(entries, name, MAX_RECORD_BYTES);

	return size >= least ? size : damaged(name);
}

static void parse_thread(struct layout *layout, GHashTable *entries)
{
	static const char *const registers[REGISTER_COUNT] = {
		"rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8",
		"r9",  "r10", "r11", "r12", "r13", "r14", "r15", "rip",
	};
	uint64_t size = layout->thread.size = size_of(entries, "thread.size", XMM_BYTES);

#define FIELD(name, bytes) layout->thread.name = value_of(entries, "thread." #name, size - (bytes))
	FIELD(id, sizeof(pid_t));
	FIELD(name, NAME_BYTES);
	FIELD(state, 1);
	FIELD(entry, 1);
	FIELD(call, sizeof(uint16_t));
	FIELD(kthread, WORD);
	FIELD(own_kthread, WORD);
	FIELD(cpu_ticks, WORD);
	FIELD(clear_id_at, WORD);
	FIELD(left_at, WORD);
	FIELD(reason, 1);
	FIELD(xmm, XMM_BYTES);
	FIELD(mxcsr, sizeof(uint32_t));
	FIELD(saved_wide, 1);
#undef FIELD
	layout->thread.eflags = value_of(entries, "register.eflags", size - WORD);
	layout->thread.fs_base = value_of(entries, "register.fs_base", size - WORD);
	for (unsigned i = 0; i < REGISTER_COUNT; i++) {
		g_autofree char *name = g_strconcat("register.", registers[i], NULL);

		layout->thread.registers[i] = value_of(entries, name, size - WORD);
	}
	layout->chunk_stride = size_of(entries, "chunk.stride", WORD);
	layout->chunk_threads = value_of(entries, "chunk.threads", 4096);
	layout->state_parked = value_of(entries, "state.parked", UINT8_MAX);
	layout->reason_sleep = value_of(entries, "reason.sleep", MAX_REASONS - 1);
	layout->entry_interrupted = value_of(entries, "entry.interrupted", UINT8_MAX);
}

static void parse_kthread(struct layout *layout, GHashTable *entries)
{
	uint64_t size = layout->kthread.size =
		size_of(entries, "kthread.size", (uint64_t)MAX_REASONS * WORD);

#define FIELD(record, name, most) layout->record.name = value_of(entries, #record "." #name, most)
	FIELD(kthread, next, size - WORD);
	FIELD(kthread, tid, size - WORD);
	FIELD(kthread, role, size - WORD);
	FIELD(kthread, current, size - WORD);
	FIELD(kthread, carrier, size - WORD);
	FIELD(kthread, node, size - WORD);
	FIELD(kthread, switched_at, size - WORD);
	FIELD(kthread, waits_since, size - WORD);
	FIELD(kthread, program, size - WORD);
	FIELD(kthread, switches, size - (uint64_t)MAX_REASONS * WORD);
	FIELD(kthread, stack, size - WORD);
	FIELD(kthread, cause, size - sizeof(struct cause));
	FIELD(kthread, lease_reason, size - 1);
	FIELD(kthread, lease_call, size - sizeof(uint16_t));
	FIELD(kthread, dismissed, size - 1);
	FIELD(kthread, stacks_below, UINT32_MAX);
	FIELD(carrier, index, UINT32_MAX);
	FIELD(carrier, holder, UINT32_MAX);
	FIELD(carrier, first_holder, UINT32_MAX);
	FIELD(carrier, cpu_offset, UINT32_MAX);
	FIELD(carrier, run_next, UINT32_MAX);
	FIELD(carrier, queue_head, UINT32_MAX);
	FIELD(carrier, queue_tail, UINT32_MAX);
	FIELD(carrier, inbox_length, UINT32_MAX);
	FIELD(node, index, UINT32_MAX);
	FIELD(node, ready_length, UINT32_MAX);
	FIELD(node, hogs_length, UINT32_MAX);
#undef FIELD
	layout->role_carrier = value_of(entries, "role.carrier", UINT32_MAX);
	layout->role_promoted = value_of(entries, "role.promoted", UINT32_MAX);
	layout->role_pool = value_of(entries, "role.pool", UINT32_MAX);
}

static void parse_latency(struct layout *layout, GHashTable *entries)
{
	const uint64_t histogram = (uint64_t)HISTOGRAM_BUCKETS * WORD;
	uint64_t size = layout->latency.size = size_of(entries, "latency.size", histogram);

	layout->latency.at = value_of(entries, "address.latency", UINT64_MAX);
	layout->latency.records = value_of(entries, "latency.records", 4096);
	layout->latency.buckets = value_of(entries, "latency.buckets", size - histogram);
	layout->latency.total_ns = value_of(entries, "latency.total_ns", size - WORD);
}

static void parse_leases(struct layout *layout, GHashTable *entries)
{
	uint64_t last_word = layout->kthread.size - WORD;

	layout->lease.policy_at = value_of(entries, "address.policy", UINT64_MAX);
	layout->lease.of_thread = value_of(entries, "thread.leased", layout->thread.size - WORD);
	layout->lease.of_kthread = value_of(entries, "kthread.leased_to", last_word);
	layout->lease.cpu_mark_ticks = value_of(entries, "kthread.cpu_mark_ticks", last_word);
	layout->lease.cpu_mark_ns = value_of(entries, "kthread.cpu_mark_ns", last_word);
	for (unsigned i = 0; i < POLICY_COUNT; i++) {
		g_autofree char *name = g_strconcat("policy.", policy_words[i], NULL);

		layout->lease.policies[i] = value_of(entries, name, UINT32_MAX);
	}
}

static void parse_sites(struct layout *layout, GHashTable *entries)
{
	uint64_t size = layout->site.size = size_of(entries, "site.size", WORD);

	layout->site.traps_at = value_of(entries, "address.traps", UINT64_MAX);
	layout->site.at = value_of(entries, "address.sites", UINT64_MAX);
	layout->site.count_at = value_of(entries, "address.site_count", UINT64_MAX);
	layout->site.address = value_of(entries, "site.address", size - WORD);
	layout->site.number = value_of(entries, "site.number", size - WORD);
	layout->site.traps = value_of(entries, "site.traps", size - WORD);
}

static void parse_jobs(struct layout *layout, GHashTable *entries)
{
	uint64_t queue = layout->job_queue.size = size_of(entries, "job_queue.size", WORD);
	uint64_t task = layout->task.size = size_of(entries, "task.size", NAME_BYTES);
	uint64_t coroutine = layout->coroutine.size =
		size_of(entries, "coroutine.size", 2UL * WORD);

#define FIELD(record, name, most) layout->record.name = value_of(entries, #record "." #name, most)
	FIELD(job_queue, count, 4096);
	FIELD(job_queue, chains, queue);
	FIELD(job_queue, chain_count, (queue - layout->job_queue.chains) / (3UL * WORD));
	FIELD(group, link, MAX_RECORD_BYTES);
	FIELD(group, first_job, MAX_RECORD_BYTES);
	FIELD(task, job, task);
	FIELD(task, next, task - WORD);
	FIELD(task, kind, task - 1);
	FIELD(task, name, task - NAME_BYTES);
	FIELD(task, function, task - WORD);
	FIELD(coroutine, lists, 4096);
	FIELD(coroutine, list_stride, MAX_RECORD_BYTES);
	FIELD(coroutine, link, coroutine - 2UL * WORD);
	FIELD(coroutine, is_named, coroutine - 1);
	FIELD(coroutine, activity, coroutine - 1);
	FIELD(coroutine, function, coroutine - WORD);
	FIELD(coroutine, line, coroutine - sizeof(int));
#undef FIELD
	layout->job_queue.at = value_of(entries, "address.job_queues", UINT64_MAX);
	layout->group.at = value_of(entries, "address.groups", UINT64_MAX);
	layout->coroutine.at = value_of(entries, "address.coroutines", UINT64_MAX);
	layout->task.coroutine_kind = value_of(entries, "kind.coroutine", UINT8_MAX);
	layout->coroutine.running = value_of(entries, "activity.running", UINT8_MAX);
	layout->coroutine.parked = value_of(entries, "activity.parked", UINT8_MAX);
	layout->coroutine.first_reason = value_of(entries, "reason.futex", MAX_REASONS);
}

/* The entries that come in families: "reason.NAME" and "counter.GROUP.KEY". */
static void parse_member(struct layout *layout, const struct description_entry *entry)
{
	g_auto(GStrv) parts = g_strsplit(entry->name, ".", 3);
	guint length = g_strv_length(parts);

	if (length == 2 && !strcmp(parts[0], "reason")) {
		if (entry->value >= MAX_REASONS)
			damaged(entry->name);
		else
			g_strlcpy(layout->reasons[entry->value], parts[1], DESCRIPTION_NAME_BYTES);
	} else if (length == 3 && !strcmp(parts[0], "counter")) {
		if (layout->counter_count == MAX_COUNTERS ||
		    entry->value > layout->kthread.size - WORD) {
			damaged(entry->name);
			return;
		}
		struct counter_place *counter = &layout->counters[layout->counter_count++];

		g_strlcpy(counter->group, parts[1], sizeof(counter->group));
		g_strlcpy(counter->key, parts[2], sizeof(counter->key));
		counter->offset = entry->value;
	}
}

/* Names end up in JSON keys and metric names, so they are held to plain characters. */
static bool is_plain(const char name[DESCRIPTION_NAME_BYTES])
{
	return !name[DESCRIPTION_NAME_BYTES - 1] &&
	       !name[strspn(name, G_CSET_a_2_z G_CSET_DIGITS "_.")];
}

static char *parse(struct layout *layout, const struct description_entry *entries, size_t count)
{
	g_autoptr(GHashTable) named = g_hash_table_new(g_str_hash, g_str_equal);
	size_t used = 1;

	if (!count || strncmp(entries->name, DESCRIPTION_MAGIC, DESCRIPTION_NAME_BYTES) != 0)
		return damage_text("its start");
	if (entries->value != DESCRIPTION_VERSION)
		return g_strdup_printf(
			"the runtime describes itself in version %lu, and this tool reads version %d: "
			"use the weft command that came with it",
			entries->value, DESCRIPTION_VERSION);
	for (; used < count && entries[used].name[0]; used++) {
		if (!is_plain(entries[used].name))
			return damage_text("a name");
		g_hash_table_insert(named, (void *)entries[used].name,
				    (void *)&entries[used].value);
	}
	*layout = (struct layout){
		.active_at = value_of(named, "address.active", UINT64_MAX),
		.first_kthread_at = value_of(named, "address.first_kthread", UINT64_MAX),
		.chunk_count_at = value_of(named, "address.chunk_count", UINT64_MAX),
		.chunks_at = value_of(named, "address.chunks", UINT64_MAX),
		.decline_reason_at = value_of(named, "address.decline_reason", UINT64_MAX),
		.excluded_at = value_of(named, "address.excluded", UINT64_MAX),
		.departure_at = value_of(named, "address.departure", UINT64_MAX),
		.departure_for_good = value_of(named, "departure.for_good", UINT32_MAX),
	};
	parse_thread(layout, named);
	parse_kthread(layout, named);
	parse_latency(layout, named);
	parse_leases(layout, named);
	parse_sites(layout, named);
	parse_jobs(layout, named);
	for (size_t i = 1; i < used; i++)
		parse_member(layout, &entries[i]);
	return g_steal_pointer(&complaint);
}

/* From the top, since a lower mapping may share a page of the file, and show it unrelocated. */
uint64_t layout_find(struct reader memory, uint64_t start, uint64_t end)
{
	static const char magic[DESCRIPTION_NAME_BYTES] = DESCRIPTION_MAGIC;
	char page[PAGE_BYTES], name[DESCRIPTION_NAME_BYTES];

	for (; end >= start + PAGE_BYTES; end -= PAGE_BYTES) {
		uint64_t base = end - PAGE_BYTES;

		if (!reader_read(memory, base, page, sizeof(page)))
			continue;
		for (size_t at = 0; at < sizeof(page); at += WORD)
			if (!memcmp(page + at, magic, WORD) &&
			    reader_read(memory, base + at, name, sizeof(name)) &&
			    !memcmp(name, magic, sizeof(name)))
				return base + at;
	}
	return 0;
}

char *layout_read(struct layout *layout, struct reader memory, uint64_t address)
{
	g_autofree struct description_entry *entries = g_new(struct description_entry, MAX_ENTRIES);
	size_t count = 0;

	while (count < MAX_ENTRIES &&
	       reader_read(memory, address + count * sizeof(*entries), &entries[count],
			   sizeof(*entries)) &&
	       entries[count].name[0])
		count++;
	return parse(layout, entries, count);
}

static bool find_symbol(Elf *elf, GElf_Sym *symbol)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, &header) || header.sh_type != SHT_DYNSYM)
			continue;
		for (int i = 0; gelf_getsym(elf_getdata(section, NULL), i, symbol); i++)
			if (!g_strcmp0(elf_strptr(elf, header.sh_link, symbol->st_name),
				       DESCRIPTION_SYMBOL))
				return true;
	}
	return false;
}

void layout_read_file(struct layout *layout, int fd)
{
	g_autofree struct description_entry *entries = g_new(struct description_entry, MAX_ENTRIES);
	GElf_Shdr header;
	GElf_Sym symbol;

	elf_version(EV_CURRENT);
	Elf *elf = elf_begin(fd, ELF_C_READ, NULL);

	if (!find_symbol(elf, &symbol) || !gelf_getshdr(elf_getscn(elf, symbol.st_shndx), &header))
		die("the runtime's library has no description");
	ssize_t length = pread(fd, entries, MIN(symbol.st_size, MAX_ENTRIES * sizeof(*entries)),
			       (off_t)(symbol.st_value - header.sh_addr + header.sh_offset));

	elf_end(elf);
	const char *wrong = parse(layout, entries, MAX(length, 0) / sizeof(*entries));

	if (wrong)
		die("%s", wrong);
}

bool layout_visit_threads(const struct layout *layout, struct reader memory,
			  void (*visit)(const struct thread_record *record, void *data), void *data)
{
	uint64_t chunks = reader_peek(memory, layout->chunk_count_at, 4),
		 size = layout->thread.size;
	char *records = g_malloc(layout->chunk_threads * size);

	for (uint64_t i = 0; chunks <= MAX_CHUNKS && i < chunks; i++) {
		uint64_t chunk =
			reader_peek(memory, layout->chunks_at + i * layout->chunk_stride, 8);

		if (!reader_read(memory, chunk, records, layout->chunk_threads * size))
			continue;
		for (uint64_t k = 0; k < layout->chunk_threads; k++) {
			struct thread_record record = { chunk + k * size,
							i * layout->chunk_threads + k,
							records + k * size };
			pid_t id;

			memcpy(&id, record.bytes + layout->thread.id, sizeof(id));
			if (id)
				visit(&record, data);
		}
	}
	g_free(records);
	return chunks <= MAX_CHUNKS;
}

const char *layout_reason(const struct layout *layout, unsigned reason)
{
	return reason < MAX_REASONS && *layout->reasons[reason] ? layout->reasons[reason] : "other";
}

bool layout_can_resume_from(const struct layout *layout, unsigned reason)
{
	return *layout->reasons[reason] && strcmp(layout->reasons[reason], "exit") != 0;
}

unsigned layout_counter(const struct layout *layout, const char *group, const char *key)
{
	for (unsigned i = 0; i < layout->counter_count; i++)
		if (!strcmp(layout->counters[i].group, group) &&
		    !strcmp(layout->counters[i].key, key))
			return i;
	die("%s", damage_text(key));
}
