/* locks.c - the `locks` view: keeps the books of each futex word. */
#include "trace/calls/lock.h"

enum { MOST_LOCKS = 1 << 19, MOST_STACK_READS = 1000 };

static GHashTable *locks;

static guint hash_lock(const void *data)
{
	const struct lock *lock = data;

	return (guint)(lock->address / sizeof(uint32_t) + lock->pid * 521);
}

static gboolean same_lock(const void *a, const void *b)
{
	const struct lock *one = a, *other = b;

	return one->pid == other->pid && one->address == other->address;
}

static void clear_use(struct lock_use *use)
{
	g_clear_pointer(&use->stacks, profile_free);
	use->sampled_count = use->sampled_ns = 0;
}

static void clear_interval(struct lock *lock)
{
	lock->count = lock->ongoing = lock->total_ns = lock->max_ns = lock->held_ns = 0;
	clear_use(&lock->contended);
	clear_use(&lock->idle);
	clear_use(&lock->held);
}

static void free_lock(void *data)
{
	struct lock *lock = data;

	clear_interval(lock);
	g_free(lock->variable);
	g_free(lock);
}

static struct lock *find_lock(uint32_t pid, uint64_t address)
{
	return g_hash_table_lookup(locks, &(struct lock){ .pid = pid, .address = address });
}

/* Events from two CPUs may be a little out of order. */
static void advance(struct lock *lock, uint64_t now)
{
	if (now <= lock->changed_at)
		return;
	lock->uncharged_ns += (lock->waiting - lock->woken) * (now - lock->changed_at);
	lock->changed_at = now;
}

static void add_stack(struct lock_use *use, const struct site *site)
{
	use->stacks = use->stacks ?: profile_new();
	use->sampled_count += site->count;
	use->sampled_ns += site->ns;
	profile_add(use->stacks, site);
}

static void wait_begins(struct session *session, const struct call *wait)
{
	struct lock *lock = find_lock(wait->begun.pid, wait->arguments[0]);

	if (!lock && g_hash_table_size(locks) == MOST_LOCKS) {
		session->dropped++;
		return;
	}
	if (!lock) {
		lock = g_new(struct lock, 1);
		*lock = (struct lock){ .pid = wait->begun.pid, .address = wait->arguments[0] };
		g_hash_table_add(locks, lock);
	}
	advance(lock, wait->begun.time_ns);
	lock->waiting++;
	lock->has_other_waits |= !wait_looks_like_mutex(wait);
}

static void sample_wait(struct session *session, struct lock *lock, const struct call *wait,
			const struct call_ending *end)
{
	static unsigned reads_left[2] = { MOST_STACK_READS, MOST_STACK_READS };
	struct site site;

	if (!call_site(session, wait, end, &reads_left[wait_looks_like_mutex(wait)], &site))
		return;
	g_autoptr(GArray) frames = site.frames;
	enum lock_kind kind = lock_kind_of(wait, frames);

	if (!frames->len) /* it is as the word's other waits were */
		kind = lock->is_idle ? lock->idle.kind : lock->contended.kind;
	struct lock_use *use = kind >= KIND_CONDITION ? &lock->idle : &lock->contended;

	use->kind = kind ?: use->kind;
	lock->was_contended |= kind < KIND_CONDITION && frames->len;
	lock->is_idle = kind >= KIND_CONDITION && !lock->was_contended;
	add_stack(use, &site);
	if (!lock->is_named && frames->len)
		lock->variable = variable_at((pid_t)lock->pid, lock->address);
	lock->is_named |= frames->len;
}

/* Nobody has released it yet, but a glibc mutex says who will. */
static void charge_present_holder(struct lock *lock)
{
	g_autoptr(GArray) frames = frames_none();
	struct site site = { .pid = lock->pid,
			     .id = mutex_holder((pid_t)lock->pid, lock->address),
			     .frames = frames,
			     .count = 1,
			     .ns = (double)lock->uncharged_ns };

	if (site.id) {
		lock->held_ns += lock->uncharged_ns;
		add_stack(&lock->held, &site);
	}
}

static void wait_ends(struct session *session, const struct call *wait,
		      const struct call_ending *end)
{
	struct lock *lock = find_lock(wait->begun.pid, wait->arguments[0]);
	bool was_woken = end->how == CALL_RETURNED && !end->result->result;

	if (!lock || !lock->waiting)
		return;
	if (end->how != CALL_LOST)
		advance(lock, end->time_ns);
	lock->waiting--;
	lock->woken = MIN(lock->woken - (was_woken && lock->woken), lock->waiting);
	if (was_woken)
		lock->last_woken = wait->begun.id;
	if (end->how == CALL_LOST || (end->result && end->result->result == -EAGAIN))
		return;
	lock->count++;
	lock->ongoing += end->how == CALL_ONGOING;
	lock->total_ns += end->span_ns;
	lock->max_ns = MAX(lock->max_ns, end->span_ns);
	sample_wait(session, lock, wait, end);
	if (end->how == CALL_ONGOING && !lock->waiting && lock->contended.kind == KIND_MUTEX)
		charge_present_holder(lock);
}

static void take_wake(struct session *session, const struct event *wake)
{
	struct lock *lock = find_lock(wake->pid, wake->run);

	if (!lock)
		return;
	advance(lock, wake->time_ns);
	uint64_t charge = lock->uncharged_ns;

	lock->uncharged_ns = 0;
	lock->woken = MIN((uint64_t)lock->woken + MAX(wake->result, 1), lock->waiting);
	lock->is_handed_on |= wake->id == lock->last_woken;
	lock->held_ns += charge;
	if (!wake->weight || !charge || (lock->is_idle && !lock->was_contended))
		return;
	g_autoptr(GArray) frames = frames_of_event((const struct stack_event *)wake);
	struct site site = site_for(session, wake);

	site.frames = frames;
	site.count = (double)wake->weight / TRACE_UNIT_WEIGHT;
	site.ns = site.count * (double)charge;
	add_stack(&lock->held, &site);
}

static void configure(const struct trace_options *options G_GNUC_UNUSED,
		      struct trace_settings *settings)
{
	settings->wants_stacks = settings->wants_futexes = true;
}

static void begin(struct session *session G_GNUC_UNUSED)
{
	static const struct call_watcher watcher = { wait_begins, wait_ends };

	locks = g_hash_table_new_full(hash_lock, same_lock, free_lock, NULL);
	pairing_begin(&watcher);
}

static void take(struct session *session, const struct event *event)
{
	if (event->kind == EVENT_WAKE)
		take_wake(session, event);
	else
		pairing_take(session, event);
}

static gboolean retire(void *data, void *same G_GNUC_UNUSED, void *unused G_GNUC_UNUSED)
{
	struct lock *lock = data;

	clear_interval(lock);
	return !lock->waiting;
}

static void report(struct session *session, json_t *json)
{
	g_autoptr(GList) all = g_hash_table_get_keys(locks);

	locks_report(session, all, json);
	g_hash_table_foreach_remove(locks, retire, NULL);
}

const struct view locks_view = {
	.name = "locks",
	.gate = GATE_FUTEX,
	.probes = { { "futex_result", "call_ended" }, { "futex", "call_begun" } },
	.kernel_programs = { "kernel_call_begun", "kernel_call_ended" },
	.sections = { [SECTION_WAITED] = "waited",
		      [SECTION_HELD] = "held",
		      [SECTION_IDLE] = "idle" },
	.takes = TAKES_FORMAT | TAKES_IDLE | TAKES_THREADS_APART | WORKS_NATIVELY,
	.ring_bytes = 128 * MIB,
	.configure = configure,
	.begin = begin,
	.take = take,
	.forget = pairing_forget,
	.report = report,
	.end = pairing_end,
};
