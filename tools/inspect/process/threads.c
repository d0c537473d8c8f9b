/* threads.c - decodes a process's threads, and says what each is doing. */
#include <sys/syscall.h>

#include "arch/instructions.h"
#include "process/record.h"

static uint64_t ns_since(const struct snapshot *snapshot, uint64_t ticks)
{
	uint64_t now = cpu_counter(), span = ticks && ticks < now ? now - ticks : 0;

	return (uint64_t)((double)span * snapshot->ns_per_tick);
}

/* A sleep looks the same wherever the thread makes it. */
static void decode_own_wait(const struct layout *layout, const struct snapshot *snapshot,
			    uint64_t since, struct thread_view *t)
{
	t->for_ns = ns_since(snapshot, since);
	if (t->call != SYS_nanosleep && t->call != SYS_clock_nanosleep)
		return;
	t->carrier = NULL;
	t->activity = PARKED;
	t->reason = layout->reason_sleep;
	t->sleeps_since = since;
}

/* `c` is the carrier that was last seen to run the thread, or NULL. */
static void decode_thread(const struct layout *layout, const struct snapshot *snapshot,
			  const char *record, const struct carrier_view *c, struct thread_view *t)
{
	uint64_t cpu_ticks = MIN(field(record, layout->thread.cpu_ticks, 8), snapshot->ticks);

	t->carrier = NULL;
	t->sleeps_since = 0;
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
	if (t->own_kthread)
		t->cpu_ns += MIN(c->run_cpu_ns, t->for_ns);
	else if (c->runs_program)
		t->cpu_ns += t->for_ns;
	if (c->waits_since && !c->runs_program)
		decode_own_wait(layout, snapshot, c->waits_since, t);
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
			c->waits_since = peek(target, address + layout->kthread.waits_since, 8);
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

bool thread_has_same_registers(const struct target *target, const struct thread_view *thread)
{
	const struct layout *layout = &target->layout;
	char record[MAX_RECORD_BYTES];
	bool same = process_read(target->pid, thread->address, record, layout->thread.size);

	for (unsigned i = 0; same && i < REGISTER_COUNT; i++)
		same = field(record, layout->thread.registers[i], 8) == thread->registers[i];
	return same;
}

bool thread_is_unchanged(const struct target *target, const struct thread_view *thread)
{
	const struct layout *layout = &target->layout;

	/* It may have run while its record was read, after the registers and before the rest. */
	if (!thread_has_same_registers(target, thread))
		return false;
	uint64_t carrier = peek(target, thread->address + layout->thread.kthread, 8);

	if (thread->sleeps_since)
		return peek(target, carrier + layout->kthread.waits_since, 8) ==
		       thread->sleeps_since;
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
