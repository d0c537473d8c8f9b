#include "sched/thread.h"

#include "arch/vectors.h"
#include "base/memory.h"
#include "sched/home.h"

enum { RUNTIME_STACK_BYTES = 16 * KIB, STACK_COLOURS = 16, STACK_COLOUR_BYTES = 128 };
enum { MOST_VACANCIES = 32 };

_Static_assert(sizeof(struct thread) <= 768, "a million of these must be cheap");

PER_ACTIVATION struct thread *main_thread;
static PER_ACTIVATION _Atomic bool main_has_exited, last_has_exited;
static PER_ACTIVATION_BUSY struct turnover off_carriers;
PER_ACTIVATION_TABLE struct slab thread_records;
static PER_ACTIVATION_TABLE struct slab stacks;

void threads_init(void)
{
	thread_records.object_size = sizeof(struct thread);
	stacks.object_size = ALIGN_UP(RUNTIME_STACK_BYTES + vector_format.largest_size, PAGE_BYTES);
	stacks.reserves = true;
}

static bool fill_vacancy(void)
{
	struct carrier *c = carrier_self();
	uint32_t open = c ? LOAD(&c->vacancies, relaxed) : 0;

	return open && CAS(&c->vacancies, &open, open - 1);
}

static void leave_vacancy(void)
{
	struct carrier *c = carrier_self();

	if (c && LOAD(&c->vacancies, relaxed) < MOST_VACANCIES && !LOAD(&stacks.frugal, relaxed))
		FETCH(add, &c->vacancies, 1, release);
	else
		slab_remove_users(&stacks, 1);
}

void threads_close_vacancies(void)
{
	FOR_EACH_NODE(node)
		FOR_EACH_CARRIER(c, node)
			if (LOAD(&c->vacancies, relaxed))
				slab_remove_users(&stacks, EXCHANGE(&c->vacancies, 0, acquire));
}

static struct turnover *own_turnover(void)
{
	return carrier_self() ? &carrier_self()->turnover : &off_carriers;
}

void threads_note_start(void)
{
	FETCH(add, &own_turnover()->starts, 1, seq_cst);
}

/* Each counts itself before it reads, so of two that race, one at least sees both gone. */
bool threads_note_exit(struct thread *self)
{
	if (self == main_thread)
		STORE(&main_has_exited, true, seq_cst);
	FETCH(add, &own_turnover()->exits, 1, seq_cst);
	return unlikely(LOAD(&main_has_exited, seq_cst)) && !threads_alive() &&
	       !EXCHANGE(&last_has_exited, true, relaxed);
}

static uint32_t total_of(bool exits)
{
	uint32_t total = LOAD(exits ? &off_carriers.exits : &off_carriers.starts, seq_cst);

	FOR_EACH_NODE(node)
		FOR_EACH_CARRIER(c, node)
			total += LOAD(exits ? &c->turnover.exits : &c->turnover.starts, seq_cst);
	return total;
}

/* Exits are read first. The answer is exact if none came while the starts were read. */
unsigned threads_alive(void)
{
	enum { MOST_TRIES = 8 };
	uint32_t exits = total_of(true), starts = total_of(false), later;

	for (int i = 0; i < MOST_TRIES && (later = total_of(true)) != exits; i++) {
		exits = later;
		starts = total_of(false);
	}
	return 1 + starts - exits;
}

struct thread *thread_new(bool *adds)
{
	*adds = !fill_vacancy();
	/* Address space for a stack is set aside now, while failing is still possible. */
	if (*adds && !slab_add_user(&stacks))
		return NULL;
	uint32_t number = slab_take(&thread_records, &kthread_caches()->threads);

	if (number == SLAB_NONE) {
		leave_vacancy();
		return NULL;
	}
	struct thread *t = slab_object(&thread_records, number);
	size_t after_lock = offsetof(struct thread, lock) + sizeof(t->lock);

	/* Somebody with a stale pointer may hold the lock. */
	memset((char *)t + after_lock, 0, sizeof(*t) - after_lock);
	STORE(&t->context.attention, 0, relaxed);
	t->number = number;
	t->run.stack_number = SLAB_NONE;
	STORE(&t->state, THREAD_AWAKE, relaxed);
	return t;
}

void thread_free(struct thread *t)
{
	if (t->place.home)
		home_release(t->place.home);
	memory_free(EXCHANGE(&t->extras, NULL, relaxed), sizeof(struct thread_extras));
	STORE(&t->state, THREAD_FREE, relaxed);
	slab_give(&thread_records, &kthread_caches()->threads, t->number);
	leave_vacancy();
	if (unlikely(LOAD(&stacks.frugal, relaxed)))
		threads_shrink();
}

void threads_set_frugal(bool frugal)
{
	STORE(&stacks.frugal, frugal, relaxed);
}

void threads_shrink(void)
{
	slab_drain(&stacks, &kthread_caches()->stacks);
	slab_shrink(&stacks);
}

unsigned thread_count(void)
{
	return LOAD(&stacks.users, relaxed);
}

struct thread_extras *thread_extras(struct thread *t)
{
	struct thread_extras *extras = LOAD(&t->extras, acquire), *fresh;

	if (extras)
		return extras;
	fresh = memory_alloc(sizeof(*fresh));
	if (!fresh || CAS(&t->extras, &extras, fresh))
		return fresh;
	memory_free(fresh, sizeof(*fresh));
	return extras;
}

struct thread *thread_search_from(uint32_t number, bool (*visit)(struct thread *, void *),
				  void *data)
{
	for (uint32_t i = number; i < LOAD(&thread_records.reach, seq_cst); i++) {
		struct thread *t = slab_object(&thread_records, i);

		if (LOAD(&t->id, seq_cst) && visit(t, data))
			return t;
	}
	return NULL;
}

struct thread *thread_search(bool (*visit)(struct thread *, void *), void *data)
{
	return thread_search_from(0, visit, data);
}

void threads_trim(void)
{
	slab_trim(&thread_records);
	slab_trim(&stacks);
}

bool threads_worth_trimming(void)
{
	return LOAD(&thread_records.worth_trimming, relaxed) ||
	       LOAD(&stacks.worth_trimming, relaxed);
}

void threads_drain_caches(void)
{
	kthread_free(NULL, 0);
	slab_drain(&thread_records, &kthread_caches()->threads);
	slab_drain(&stacks, &kthread_caches()->stacks);
}

void thread_borrow_stack(struct thread *t)
{
	if (t->run.stack_number != SLAB_NONE)
		return;
	t->run.stack_number = slab_take(&stacks, &kthread_caches()->stacks);
	WEFT_CHECK(t->run.stack_number != SLAB_NONE,
		   "no address space is left for a runtime stack");
}

void thread_return_stack(struct thread *t)
{
	slab_give(&stacks, &kthread_caches()->stacks, t->run.stack_number);
	t->run.stack_number = SLAB_NONE;
}

void *thread_stack_top(const struct thread *t)
{
	/* The offset keeps the stacks' tops out of each other's cache sets. */
	return (char *)slab_object(&stacks, t->run.stack_number) + stacks.object_size -
	       (size_t)t->run.stack_number % STACK_COLOURS * STACK_COLOUR_BYTES;
}

void *thread_vector_area(const struct thread *t)
{
	return slab_object(&stacks, t->run.stack_number);
}
