/* timer_table.c - the records of timers, by id. */
#include "base/memory.h"
#include "sched/kernel/ids.h"
#include "syscall/signal/timers.h"

/* Each chunk is twice as large as the one before. */
enum { MOST_TIMERS = 1 << 20, FIRST_CHUNK = 512, CHUNKS = 12, CHAINS = 1 << 15 };

PER_ACTIVATION LOCK(timers) timers_lock;

static PER_ACTIVATION struct {
	struct thread_timer *_Atomic chunks[CHUNKS];
	size_t made, chunk_count, left_in_chunk;
	_Atomic unsigned in_use, for_threads, relayed;
	uint64_t last_key;
	struct list unused, chains[CHAINS];
} table;

static struct list *chain_of(int id)
{
	return &table.chains[(unsigned)id % CHAINS];
}

static size_t records_in(size_t chunk)
{
	return (size_t)FIRST_CHUNK << chunk;
}

struct thread_timer *timer_find_locked(int id)
{
	ASSERT_LOCKED(&timers_lock);
	LIST_FOR_EACH(timer, chain_of(id), struct thread_timer, link)
		if (timer->id == id)
			return timer;
	return NULL;
}

struct thread_timer *timer_take_locked(void)
{
	ASSERT_LOCKED(&timers_lock);
	struct thread_timer *timer = LIST_ENTRY(table.unused.first, struct thread_timer, link);

	if (timer) {
		list_remove(&table.unused, &timer->link);
		return timer;
	}
	if (table.made == MOST_TIMERS)
		return NULL;
	if (!table.left_in_chunk) {
		timer = pages_map(records_in(table.chunk_count) * sizeof(*timer));
		if (!timer)
			return NULL;
		table.left_in_chunk = records_in(table.chunk_count);
		STORE(&table.chunks[table.chunk_count++], timer, release);
	}
	table.made++;
	return LOAD(&table.chunks[table.chunk_count - 1], relaxed) + --table.left_in_chunk;
}

void timer_file_locked(struct thread_timer *timer)
{
	ASSERT_LOCKED(&timers_lock);
	FETCH(add, &table.in_use, timer->id >= 0, seq_cst);
	FETCH(add, &table.for_threads, timer->id >= 0 && !timer_is_kernels(timer), seq_cst);
	FETCH(add, &table.relayed, timer->id >= 0 && timer_is_relayed(timer), seq_cst);
	list_append(timer->id < 0 ? &table.unused : chain_of(timer->id), &timer->link);
}

void timer_drop_locked(struct thread_timer *timer)
{
	ASSERT_LOCKED(&timers_lock);
	FETCH(sub, &table.in_use, 1, seq_cst);
	FETCH(sub, &table.for_threads, !timer_is_kernels(timer), seq_cst);
	FETCH(sub, &table.relayed, timer_is_relayed(timer), seq_cst);
	list_remove(chain_of(timer->id), &timer->link);
	timer->id = -1;
	timer->target = 0;
	timer_file_locked(timer);
}

bool timer_is_record(const struct thread_timer *timer)
{
	const struct thread_timer *chunk;

	for (size_t i = 0; i < CHUNKS && (chunk = LOAD(&table.chunks[i], acquire)); i++)
		if ((uintptr_t)timer - (uintptr_t)chunk < records_in(i) * sizeof(*chunk))
			return true;
	return false;
}

struct thread_timer *timer_next_for_thread(const struct thread_timer *previous)
{
	size_t chain = previous ? (size_t)(chain_of(previous->id) - table.chains) : 0;
	struct link *link = previous ? previous->link.next : table.chains[0].first;

	for (; LOAD(&table.for_threads, seq_cst); link = link->next) {
		while (!link && ++chain < CHAINS)
			link = table.chains[chain].first;
		struct thread_timer *timer = LIST_ENTRY(link, struct thread_timer, link);

		if (!timer || !timer_is_kernels(timer))
			return timer;
	}
	return NULL;
}

bool timers_in_use(void)
{
	return LOAD(&table.in_use, seq_cst);
}

bool timers_kick_keeper(void)
{
	return LOAD(&table.relayed, seq_cst);
}

uint64_t timer_key_of_locked(pid_t id)
{
	ASSERT_LOCKED(&timers_lock);
	struct thread *t = thread_find_and_lock(id);

	if (!t)
		return ++table.last_key;
	struct thread_extras *extras = thread_extras(t);

	if (extras && !extras->timer_key)
		extras->timer_key = ++table.last_key;
	uint64_t key = extras ? extras->timer_key : 0;

	unlock(&t->lock);
	return key;
}

struct thread *timer_lock_thread_locked(pid_t id, uint64_t key)
{
	ASSERT_LOCKED(&timers_lock);
	struct thread *t = thread_find_and_lock(id);
	struct thread_extras *extras = t ? LOAD(&t->extras, acquire) : NULL;

	if (extras && extras->timer_key == key)
		return t;
	if (t)
		unlock(&t->lock);
	return NULL;
}
