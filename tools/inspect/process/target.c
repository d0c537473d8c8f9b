#include "process/target.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "arch/instructions.h"

enum { MAX_KTHREADS = 1 << 18 };

static uint64_t field(const char *record, uint64_t offset, size_t size)
{
	uint64_t value = 0;

	memcpy(&value, record + offset, size);
	return value;
}

/* Unreadable memory reads as zero. target_is_there() tells whether the process has gone. */
static uint64_t peek(const struct target *target, uint64_t address, size_t size)
{
	return reader_peek(process_reader(target->pid), address, size);
}

bool target_is_there(const struct target *target)
{
	char magic[sizeof(DESCRIPTION_MAGIC)];

	return process_read(target->pid, target->description_at, magic, sizeof(magic)) &&
	       !memcmp(magic, DESCRIPTION_MAGIC, sizeof(magic)) &&
	       process_outlives(target->handle, 0);
}

void target_lost(const struct target *target)
{
	die("process %d has exited, or has started another program", target->pid);
}

bool process_has_runtime(pid_t pid)
{
	g_autofree char *path = NULL;
	g_autofree char *range = process_find_runtime(pid, &path);

	return range;
}

#define REFUSE(failure, code, ...) \
	(g_set_error(failure, g_quark_from_static_string("target"), code, __VA_ARGS__), false)

/* False, with errno set, if the mappings cannot be read. */
static bool find_runtime(struct target *target)
{
	g_autofree char *maps = process_maps(target->pid);

	for (char *rest = maps, *line, *dash; (line = strsep(&rest, "\n"));) {
		if (!is_runtime_file(line))
			continue;
		uint64_t start = g_ascii_strtoull(line, &dash, 16);

		target->runtime_start = target->runtime_start ?: start;
		target->runtime_end = g_ascii_strtoull(dash + 1, NULL, 16);
	}
	return maps;
}

static bool read_description(struct target *target, GError **failure)
{
	struct reader memory = process_reader(target->pid);
	char byte;
	bool denied = !find_runtime(target) ?
			      errno == EACCES :
			      target->runtime_start &&
				      !reader_read(memory, target->runtime_start, &byte, 1) &&
				      errno == EPERM;

	if (denied)
		return REFUSE(failure, TARGET_UNREADABLE, "cannot read process %d: that takes %s",
			      target->pid, PTRACE_RIGHT);
	target->description_at = layout_find(memory, target->runtime_start, target->runtime_end);
	g_autofree char *complaint = layout_read(&target->layout, memory, target->description_at);

	if (!process_outlives(target->handle, 0))
		return REFUSE(failure, TARGET_GONE, "process %d has exited", target->pid);
	/* Until the loader has relocated the library, its addresses are small. */
	if (!target->description_at ||
	    (!complaint && target->layout.active_at < target->runtime_start))
		return REFUSE(failure, TARGET_WITHOUT_WEFT, "process %d is not under weft",
			      target->pid);
	if (!complaint && peek(target, target->layout.excluded_at, 1))
		return REFUSE(
			failure, TARGET_WITHOUT_WEFT,
			"process %d is not under weft: WEFT_ONLY or WEFT_EXCEPT leaves it out",
			target->pid);
	return !complaint ||
	       REFUSE(failure, TARGET_UNREADABLE, "process %d: %s", target->pid, complaint);
}

struct target *target_try_open(pid_t pid, GError **failure)
{
	struct target *target = g_new0(struct target, 1);

	target->pid = pid;
	target->opened_at = monotonic_ns();
	target->opened_at_ticks = cpu_counter();
	target->handle = (int)syscall(SYS_pidfd_open, pid, 0);
	bool is_open =
		target->handle >= 0 ?
			read_description(target, failure) :
			REFUSE(failure,
			       errno == EMFILE || errno == ENFILE ? TARGET_UNREADABLE : TARGET_GONE,
			       "process %d: %s", pid, g_strerror(errno));

	if (!is_open)
		g_clear_pointer(&target, target_close);
	return target;
}

struct target *target_open(pid_t pid)
{
	g_autoptr(GError) failure = NULL;

	close(process_open(pid)); /* it has the better messages */
	struct target *target = target_try_open(pid, &failure);

	if (!target)
		die("%s", failure->message);
	return target;
}

void target_close(struct target *target)
{
	if (target->handle >= 0)
		close(target->handle);
	g_free(target);
}

bool target_is_active(const struct target *target)
{
	return peek(target, target->layout.active_at, sizeof(uint32_t));
}

bool process_is_multiplexed(pid_t pid)
{
	g_autoptr(GError) failure = NULL;
	struct target *target = target_try_open(pid, &failure);

	if (!target && failure->code == TARGET_UNREADABLE)
		die("%s", failure->message);
	if (!target)
		return false;
	bool active = target_is_active(target);

	target_close(target);
	return active;
}

/* NULL if it cannot be read, or holds nonsense. */
static const char *read_policy(const struct target *target)
{
	const struct layout *layout = &target->layout;
	uint32_t value;

	if (!process_read(target->pid, layout->lease.policy_at, &value, sizeof(value)))
		return NULL;
	for (unsigned i = 0; i < POLICY_COUNT; i++)
		if (value == layout->lease.policies[i])
			return policy_words[i];
	return NULL;
}

const char *target_policy(const struct target *target)
{
	const char *policy = read_policy(target);

	if (!target_is_there(target))
		target_lost(target);
	if (!policy)
		die("the runtime's description is damaged at 'address.policy'");
	return policy;
}

void target_set_policy(const struct target *target, unsigned policy)
{
	uint64_t address = target->layout.lease.policy_at;
	uint32_t value = target->layout.lease.policies[policy];
	struct iovec here = { &value, sizeof(value) }, there = { (void *)address, sizeof(value) };
	g_autofree char *path = process_path(target->pid, "mem");
	/* This stays with the program that is checked below, should the process exec another. */
	int memory = open(path, O_WRONLY | O_CLOEXEC);

	target_policy(target);
	/* The file's mode shuts out another user who has only CAP_SYS_PTRACE. */
	ssize_t written =
		memory >= 0 ? pwrite(memory, &value, sizeof(value), (off_t)address) :
			      process_vm_writev(process_task(target->pid), &here, 1, &there, 1, 0);

	if (written < 0)
		die("cannot write to process %d: %s", target->pid, g_strerror(errno));
	if (!written)
		target_lost(target);
	if (memory >= 0)
		close(memory);
}

static void add_counts(const struct layout *layout, const char *record, struct snapshot *snapshot)
{
	for (unsigned i = 0; i < layout->counter_count; i++)
		snapshot->counters[i] += field(record, layout->counters[i].offset, 8);
	for (size_t i = 0; i < MAX_REASONS; i++)
		if (*layout->reasons[i])
			snapshot->switches[i] += field(record, layout->kthread.switches + 8 * i, 8);
}

static void read_latency(const struct target *target, struct snapshot *snapshot)
{
	const struct layout *layout = &target->layout;
	uint64_t size = layout->latency.size;
	char *record = g_malloc(size);

	for (uint64_t n = 0; n < layout->latency.records &&
			     process_read(target->pid, layout->latency.at + n * size, record, size);
	     n++) {
		for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
			snapshot->latency.buckets[i] +=
				field(record, layout->latency.buckets + 8 * i, 8);
		snapshot->latency.total_ns += field(record, layout->latency.total_ns, 8);
	}
	g_free(record);
}

static pid_t outer_id(const struct snapshot *snapshot, uint64_t tid)
{
	return snapshot->outer_ids ?
		       GPOINTER_TO_INT(g_hash_table_lookup(snapshot->outer_ids, (void *)tid)) :
		       (pid_t)tid;
}

/* False unless the kernel thread holds the carrier throughout. */
static bool read_load(const struct target *target, uint64_t held, struct carrier_view *carrier)
{
	const struct layout *layout = &target->layout;
	int64_t offset = (int64_t)peek(target, held + layout->carrier.cpu_offset, 8);

	if (offset == INT64_MIN ||
	    peek(target, held + layout->carrier.holder, 8) != carrier->address)
		return false;
	int64_t sum = offset + (int64_t)kernel_thread_cpu_ns(target->pid, carrier->tid);

	carrier->cpu_ns = MAX(sum, 0);
	return (int64_t)peek(target, held + layout->carrier.cpu_offset, 8) == offset;
}

static void add_queues(const struct target *target, uint64_t held, struct carrier_view *carrier,
		       struct snapshot *snapshot, GHashTable *nodes)
{
	const struct layout *layout = &target->layout;
	uint64_t node = peek(target, carrier->address + layout->kthread.node, 8);
	uint32_t head = peek(target, held + layout->carrier.queue_head, 4);
	uint32_t tail = peek(target, held + layout->carrier.queue_tail, 4);
	uint64_t first = peek(target, held + layout->carrier.first_holder, 8);

	carrier->first_tid = outer_id(snapshot, peek(target, first + layout->kthread.tid, 4));
	carrier->index = peek(target, held + layout->carrier.index, 4);
	carrier->queued = tail - head + !!peek(target, held + layout->carrier.run_next, 8);
	carrier->queued += peek(target, held + layout->carrier.inbox_length, 4);
	snapshot->queued += carrier->queued;
	if (node && g_hash_table_add(nodes, (void *)node))
		snapshot->queued += peek(target, node + layout->node.ready_length, 4) +
				    peek(target, node + layout->node.hogs_length, 4);
}

/* A leased thread blocks without a switch, so the length of its run says little. The runtime notes
 * the kernel's clock now and then, and the kernel thread was busy from then until the run began. */
static uint64_t cpu_of_run(const struct target *target, const struct snapshot *snapshot,
			   const char *record, const struct carrier_view *c)
{
	const struct layout *layout = &target->layout;
	uint64_t marked_at = MIN(field(record, layout->lease.cpu_mark_ticks, 8), c->switched_at);
	double before = (double)field(record, layout->lease.cpu_mark_ns, 8) +
			(double)(c->switched_at - marked_at) * snapshot->ns_per_tick;
	uint64_t now = kernel_thread_cpu_ns(target->pid, c->tid);

	return (double)now > before ? now - (uint64_t)before : 0;
}

static void add_holder(const struct layout *layout, const char *record, struct carrier_view *c,
		       struct snapshot *snapshot)
{
	struct cause cause = { .call = field(record, layout->kthread.lease_call, 2),
			       .reason = field(record, layout->kthread.lease_reason, 1) };

	if (!c->leased) {
		cause.inherited =
			field(record, layout->kthread.cause + offsetof(struct cause, inherited), 1);
		memcpy(&cause, record + layout->kthread.cause, offsetof(struct cause, inherited));
		/* The first kernel thread awaits the main thread from the start, with no cause. */
		if (field(record, layout->kthread.role, 4) != layout->role_promoted ||
		    !cause.reason || field(record, layout->kthread.dismissed, 1))
			return;
	}
	/* A lease also serves a promotion that is to end, as for a shared lock. */
	bool is_for_speed = holders_are_leased(layout, &(struct holders){ .cause = cause });

	snapshot->leased += is_for_speed;
	snapshot->promoted += !is_for_speed;
	c->cause = cause;
	holders_add(snapshot->holders, cause);
}

static void add_kthread(const struct target *target, uint64_t address, const char *record,
			struct snapshot *snapshot, GHashTable *nodes)
{
	const struct layout *layout = &target->layout;
	uint64_t role = field(record, layout->kthread.role, 4);
	uint64_t held = field(record, layout->kthread.carrier, 8);
	struct carrier_view carrier = {
		.address = address,
		.current = field(record, layout->kthread.current, 8),
		.tid = outer_id(snapshot, field(record, layout->kthread.tid, 4)),
		.inner_tid = (pid_t)field(record, layout->kthread.tid, 4),
		.switched_at = field(record, layout->kthread.switched_at, 8),
		.runs_program = field(record, layout->kthread.program, 8),
		.leased = field(record, layout->lease.of_kthread, 8),
	};

	add_counts(layout, record, snapshot);
	snapshot->pool_threads += carrier.inner_tid && role == layout->role_pool;
	if (!carrier.inner_tid || (role != layout->role_carrier && role != layout->role_promoted))
		return;
	carrier.holds_carrier = held && read_load(target, held, &carrier);
	if (carrier.holds_carrier)
		add_queues(target, held, &carrier, snapshot, nodes);
	if (carrier.leased && carrier.current)
		carrier.run_cpu_ns = cpu_of_run(target, snapshot, record, &carrier);
	add_holder(layout, record, &carrier, snapshot);
	snapshot->shared_carriers += carrier.holds_carrier;
	g_array_append_val(snapshot->carriers, carrier);
}

static int compare_carriers(const void *a, const void *b)
{
	const struct carrier_view *one = a, *other = b;

	if (one->holds_carrier != other->holds_carrier)
		return other->holds_carrier - one->holds_carrier;
	return (one->index > other->index) - (one->index < other->index);
}

static void read_kthreads(const struct target *target, struct snapshot *snapshot)
{
	const struct layout *layout = &target->layout;
	char *record = g_malloc(layout->kthread.size);
	g_autoptr(GHashTable) nodes = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	uint64_t address = peek(target, layout->first_kthread_at, 8);

	for (; address && process_read(target->pid, address, record, layout->kthread.size);
	     address = field(record, layout->kthread.next, 8)) {
		if (!g_hash_table_add(seen, (void *)address) ||
		    g_hash_table_size(seen) > MAX_KTHREADS)
			die("the list of kernel threads in process %d is damaged", target->pid);
		add_kthread(target, address, record, snapshot, nodes);
	}
	g_free(record);
	read_latency(target, snapshot);
	g_array_sort(snapshot->carriers, compare_carriers);
	for (unsigned i = 0; i < snapshot->carriers->len; i++) {
		struct carrier_view *c = &g_array_index(snapshot->carriers, struct carrier_view, i);

		g_hash_table_insert(snapshot->running, (void *)c->current, c);
	}
}

static char *read_fallback(const struct target *target)
{
	const struct layout *layout = &target->layout;
	uint64_t address = peek(target, layout->decline_reason_at, 8);
	char text[256] = "";

	if (peek(target, layout->departure_at, 4) == layout->departure_for_good)
		return g_strdup("its seccomp filter forbids calls that weft needs");
	for (size_t i = 0; address && i < sizeof(text) - 1; i++)
		if (!(text[i] = (char)peek(target, address + i, 1)))
			break;
	return address ? printable(text) : NULL;
}

struct snapshot *snapshot_take(struct target *target)
{
	const struct layout *layout = &target->layout;
	struct snapshot *snapshot = g_new0(struct snapshot, 1);

	/* Ticks are measured against time since the target was opened, which needs a moment. */
	process_outlives(target->handle, target->opened_at + 10 * MILLISECOND);
	snapshot->carriers = g_array_new(false, false, sizeof(struct carrier_view));
	snapshot->running = g_hash_table_new(NULL, NULL);
	snapshot->holders = g_array_new(false, false, sizeof(struct holders));
	snapshot->active = target_is_active(target);
	snapshot->fallback = snapshot->active ? NULL : read_fallback(target);
	snapshot->outer_ids = snapshot->active ? process_outer_ids(target->pid) : NULL;
	snapshot->kernel_threads = kernel_thread_count(target->pid);
	snapshot->traps = peek(target, layout->site.traps_at, 8);
	snapshot->policy = read_policy(target);
	snapshot->ns_per_tick = (double)(monotonic_ns() - target->opened_at) /
				(double)(cpu_counter() - target->opened_at_ticks);
	if (snapshot->active)
		read_kthreads(target, snapshot);
	snapshot->time = monotonic_ns();
	snapshot->ticks = cpu_counter();
	uint64_t made = snapshot->counters[layout_counter(layout, "threads", "created")] + 1;
	uint64_t ended = snapshot->counters[layout_counter(layout, "threads", "exited")];

	snapshot->threads = snapshot->active && made > ended ? made - ended : 0;
	if (target_is_there(target))
		return snapshot;
	snapshot_free(snapshot);
	return NULL;
}

void snapshot_free(struct snapshot *snapshot)
{
	g_array_unref(snapshot->carriers);
	g_hash_table_destroy(snapshot->running);
	g_array_unref(snapshot->holders);
	g_clear_pointer(&snapshot->outer_ids, g_hash_table_destroy);
	g_free(snapshot->fallback);
	g_free(snapshot);
}

const char *snapshot_state(const struct snapshot *snapshot)
{
	return snapshot->active ? "active" : snapshot->fallback ? "fallback" : "dormant";
}

bool snapshot_multiplexes(const struct snapshot *snapshot)
{
	return snapshot->active &&
	       !holders_are_most(snapshot->promoted + snapshot->leased, snapshot->threads);
}

bool snapshot_follows(const struct snapshot *now, const struct snapshot *before)
{
	for (size_t i = 0; i < MAX_COUNTERS; i++)
		if (now->counters[i] < before->counters[i])
			return false;
	return true;
}

static uint64_t ns_since(const struct snapshot *snapshot, uint64_t ticks)
{
	uint64_t now = cpu_counter(), span = ticks && ticks < now ? now - ticks : 0;

	return (uint64_t)((double)span * snapshot->ns_per_tick);
}

/* `c` is the carrier that was last seen to run the thread, or NULL. */
static void decode_thread(const struct layout *layout, const struct snapshot *snapshot,
			  const char *record, const struct carrier_view *c, struct thread_view *t)
{
	uint64_t cpu_ticks = MIN(field(record, layout->thread.cpu_ticks, 8), snapshot->ticks);

	t->carrier = NULL;
	memcpy(t->name, record + layout->thread.name, NAME_BYTES);
	t->reason = field(record, layout->thread.reason, 1);
	t->call = field(record, layout->thread.call, 2);
	t->promoted = field(record, layout->thread.own_kthread, 8);
	t->leased = field(record, layout->lease.of_thread, 8);
	t->own_kthread = field(
		record, t->promoted ? layout->thread.own_kthread : layout->lease.of_thread, 8);
	t->left_at = field(record, layout->thread.left_at, 8);
	t->clear_id_at = field(record, layout->thread.clear_id_at, 8);
	t->cpu_ns = (uint64_t)((double)cpu_ticks * snapshot->ns_per_tick);
	for (unsigned i = 0; i < REGISTER_COUNT; i++)
		t->registers[i] = field(record, layout->thread.registers[i], 8);
	t->activity =
		field(record, layout->thread.state, 1) == layout->state_parked ? PARKED : READY;
	t->for_ns = ns_since(snapshot, t->left_at);
	/* It may have left the carrier since the snapshot. */
	if (t->activity == PARKED || !c || t->left_at > c->switched_at)
		return;
	/* One that came into the runtime by no call is being preempted. */
	if (!c->runs_program && field(record, layout->thread.entry, 1) == layout->entry_interrupted)
		return;
	t->carrier = c;
	t->activity = c->runs_program ? RUNNING : IN_SYSCALL;
	t->for_ns = ns_since(snapshot, c->switched_at);
	if (t->leased)
		t->cpu_ns += MIN(c->run_cpu_ns, t->for_ns);
	else if (c->runs_program)
		t->cpu_ns += t->for_ns;
}

struct walk {
	const struct layout *layout;
	const struct snapshot *snapshot;
	thread_visitor *visit;
	void *data;
};

static void visit_record(const struct thread_record *record, void *data)
{
	const struct walk *walk = data;
	struct thread_view thread = {
		.address = record->address,
		.place = record->place,
		.id = (pid_t)field(record->bytes, walk->layout->thread.id, 4),
	};

	decode_thread(walk->layout, walk->snapshot, record->bytes,
		      g_hash_table_lookup(walk->snapshot->running, (void *)thread.address),
		      &thread);
	walk->visit(&thread, walk->data);
}

bool target_visit_threads(struct target *target, const struct snapshot *snapshot,
			  thread_visitor *visit, void *data)
{
	struct walk walk = { &target->layout, snapshot, visit, data };

	if (snapshot->active && !layout_visit_threads(&target->layout, process_reader(target->pid),
						      visit_record, &walk))
		die("the table of threads in process %d is damaged", target->pid);
	return target_is_there(target);
}

static struct carrier_view *refresh_carrier(const struct target *target, struct snapshot *snapshot,
					    uint64_t address)
{
	const struct layout *layout = &target->layout;

	for (unsigned i = 0; i < snapshot->carriers->len; i++) {
		struct carrier_view *c = &g_array_index(snapshot->carriers, struct carrier_view, i);

		if (c->address == address) {
			c->runs_program = peek(target, address + layout->kthread.program, 8);
			c->switched_at = peek(target, address + layout->kthread.switched_at, 8);
			return c;
		}
	}
	return NULL;
}

bool thread_refresh(const struct target *target, struct snapshot *snapshot,
		    struct thread_view *thread)
{
	const struct layout *layout = &target->layout;
	char record[MAX_RECORD_BYTES];

	if (!process_read(target->pid, thread->address, record, layout->thread.size) ||
	    (pid_t)field(record, layout->thread.id, 4) != thread->id)
		return false;
	uint64_t carrier = field(record, layout->thread.kthread, 8);
	bool is_on_it = peek(target, carrier + layout->kthread.current, 8) == thread->address;

	decode_thread(layout, snapshot, record,
		      is_on_it ? refresh_carrier(target, snapshot, carrier) : NULL, thread);
	return true;
}

bool thread_is_unchanged(const struct target *target, const struct thread_view *thread)
{
	const struct layout *layout = &target->layout;
	uint64_t carrier = peek(target, thread->address + layout->thread.kthread, 8);

	/* In this order, a thread that has run is seen either on its carrier or to have left it. */
	return peek(target, carrier + layout->kthread.current, 8) != thread->address &&
	       peek(target, thread->address + layout->thread.left_at, 8) == thread->left_at;
}

uint64_t carrier_events(const struct target *target, const struct carrier_view *carrier)
{
	const struct layout *layout = &target->layout;
	char record[MAX_RECORD_BYTES];
	uint64_t sum = 0;

	if (process_read(target->pid, carrier->address, record, layout->kthread.size))
		for (unsigned i = 0; i < layout->counter_count; i++)
			sum += field(record, layout->counters[i].offset, 8);
	return sum;
}

const char *activity_name(enum thread_activity activity)
{
	static const char *const names[] = { "running", "syscall", "ready", "parked" };

	return names[activity];
}

/* Calls in which a leased thread may wait, where a virtual one would park. */
static bool takes_descriptor(unsigned call)
{
	static const unsigned calls[] = { SYS_read,   SYS_readv,   SYS_recvfrom, SYS_recvmsg,
					  SYS_accept, SYS_accept4, SYS_write,	 SYS_writev,
					  SYS_sendto, SYS_sendmsg };

	for (size_t i = 0; i < G_N_ELEMENTS(calls); i++)
		if (call == calls[i])
			return true;
	return false;
}

struct label wait_text(const struct layout *layout, enum thread_activity activity, unsigned reason,
		       unsigned call, uint64_t first_argument)
{
	const char *why = layout_reason(layout, reason);
	struct label label = { "" };

	if (activity == IN_SYSCALL && !takes_descriptor(call))
		return syscall_text(call);
	if (activity != PARKED && activity != IN_SYSCALL)
		return label;
	if (call == SYS_futex)
		g_snprintf(label.text, sizeof(label.text), "futex 0x%lx", first_argument);
	else if (activity == IN_SYSCALL || !strcmp(why, "read") || !strcmp(why, "write"))
		g_snprintf(label.text, sizeof(label.text), "%s fd %d", syscall_text(call).text,
			   (int)first_argument);
	else if (!strcmp(why, "pool") || !strcmp(why, "ring"))
		g_snprintf(label.text, sizeof(label.text), "%s (%s)", syscall_text(call).text, why);
	else
		g_strlcpy(label.text, why, sizeof(label.text));
	return label;
}
