/* snapshot.c - reads a process's counters, carriers and kernel threads. */
#include "arch/instructions.h"
#include "process/record.h"

enum { MAX_KTHREADS = 1 << 18 };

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

/* A tenant blocks without a switch, so the length of its run says little. The runtime notes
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
		.waits_since = field(record, layout->kthread.waits_since, 8),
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
	if ((carrier.leased || role == layout->role_promoted) && carrier.current)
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
	snapshot->policy = target_try_policy(target);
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
