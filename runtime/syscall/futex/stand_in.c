/* stand_in.c - the keeper holds shared mutexes for threads that can get no kernel thread. It
 * follows glibc's protocol, which is fixed, under its own id and with a robust list of its own. It
 * never waits: the thread tries again.
 *
 * All of it runs on the keeper, which orders it, and puts it before the kernel's walk of the list.
 */
#include "base/memory.h"
#include "sched/kernel/keeper.h"
#include "syscall/call/call.h"
#include "syscall/futex/shared_locks.h"

enum { MARK_PATTERN = 0x77656674 };

struct holding {
	struct holding *next;
	struct thread *thread;
	pthread_mutex_t *mutex;
	bool is_robust;
	struct lock_request *wait; /* the thread is about to wait on a condition */
};

struct call {
	struct thread *thread;
	struct lock_request *request;
	bool may_take;
};

static PER_ACTIVATION struct {
	struct holding *_Atomic holdings;
	struct robust_list_head robust; /* the robust ones among them, in the same order */
} stand_in;

/* The kernel tells those who wait in it for a priority-inheriting lock of the owner's death only
 * when the owner's kernel thread ends, which the keeper does not. So a mark asks them to wait
 * outside. It takes the place of two fields that glibc does not use in a robust mutex. */
static uint32_t *mark_of(const uint32_t *word)
{
	return (uint32_t *)((uintptr_t)word + offsetof(pthread_mutex_t, __data.__spins));
}

static void mark(pthread_mutex_t *mutex)
{
	if (mutex_is_robust(mutex) && mutex_inherits(mutex))
		user_store32(mark_of((uint32_t *)mutex), keeper_tid() ^ MARK_PATTERN);
}

bool stand_in_owns(const uint32_t *word, pid_t owner)
{
	return owner && user_load32(mark_of(word)) == (owner ^ MARK_PATTERN);
}

/* Tells the kernel of a mutex that is about to change hands, or with NULL that none is. */
static void announce(pthread_mutex_t *mutex)
{
	if (!stand_in.robust.list.next) {
		stand_in.robust.list.next = &stand_in.robust.list;
		stand_in.robust.futex_offset =
			-(long)offsetof(pthread_mutex_t, __data.__list.__next);
		sys(SYS_set_robust_list, &stand_in.robust, sizeof(stand_in.robust));
	}
	atomic_signal_fence(memory_order_seq_cst);
	stand_in.robust.list_op_pending =
		mutex && mutex_is_robust(mutex) ? mutex_link(mutex) : NULL;
	atomic_signal_fence(memory_order_seq_cst);
}

static void remember(struct holding *holding)
{
	holding->next = LOAD(&stand_in.holdings, relaxed);
	STORE(&stand_in.holdings, holding, relaxed);
	if (!holding->is_robust)
		return;
	mutex_entry(holding->mutex)->next = stand_in.robust.list.next;
	atomic_signal_fence(memory_order_seq_cst);
	stand_in.robust.list.next = mutex_link(holding->mutex);
}

static void forget(struct holding *holding)
{
	struct holding *before = NULL;
	struct robust_list *entry_before = &stand_in.robust.list;

	for (struct holding *h = LOAD(&stand_in.holdings, relaxed); h != holding; h = h->next) {
		before = h;
		if (h->is_robust)
			entry_before = mutex_entry(h->mutex);
	}
	if (holding->is_robust)
		entry_before->next = mutex_entry(holding->mutex)->next;
	if (before)
		before->next = holding->next;
	else
		STORE(&stand_in.holdings, holding->next, relaxed);
	memory_free(holding, sizeof(*holding));
}

static bool acquire_word(pthread_mutex_t *mutex, bool *owner_died)
{
	uint32_t seen = LOAD(mutex_word(mutex), relaxed);

	if (seen & FUTEX_TID_MASK)
		return false;
	*owner_died = seen & FUTEX_OWNER_DIED;
	if (!mutex_inherits(mutex))
		return mutex_claim(mutex, &seen, keeper_tid());
	mark(mutex);
	if (sys(SYS_futex, mutex_word(mutex), FUTEX_TRYLOCK_PI))
		return false;
	mark(mutex); /* another process's keeper may have tried too */
	*owner_died = mutex_take_death_mark(mutex);
	return true;
}

static void release_word(pthread_mutex_t *mutex)
{
	if (mutex_inherits(mutex))
		sys(SYS_futex, mutex_word(mutex), FUTEX_UNLOCK_PI);
	else if (EXCHANGE(mutex_word(mutex), 0, seq_cst) & FUTEX_WAITERS)
		sys(SYS_futex, mutex_word(mutex), FUTEX_WAKE, 1);
}

static int take(struct thread *t, pthread_mutex_t *mutex)
{
	struct holding *holding = memory_alloc(sizeof(*holding));
	bool owner_died = false;
	int error = holding && acquire_word(mutex, &owner_died) ?
			    mutex_note_taken(mutex, keeper_tid(), owner_died) :
			    EBUSY;

	if (error == ENOTRECOVERABLE)
		release_word(mutex);
	if (error && error != EOWNERDEAD) {
		memory_free(holding, sizeof(*holding));
		return error;
	}
	*holding = (struct holding){ .thread = t,
				     .mutex = mutex,
				     .is_robust = mutex_is_robust(mutex) };
	remember(holding);
	return error;
}

static int give(struct holding *holding)
{
	pthread_mutex_t *mutex = holding->mutex;

	if (mutex_is_held_again(mutex))
		return mutex_note_given(mutex);
	mutex_note_given(mutex);
	forget(holding);
	release_word(mutex);
	return 0;
}

static int act_on_held(struct holding *holding, struct lock_request *request)
{
	pthread_mutex_t *mutex = holding->mutex;

	switch (request->action) {
	case LOCK_GIVE:
		return give(holding);
	case LOCK_GIVE_TO_WAIT:
		holding->wait = request;
		return 0;
	case LOCK_REPAIR:
		if (mutex->__data.__owner != OWNER_INCONSISTENT)
			return EINVAL;
		mutex->__data.__owner = keeper_tid();
		return 0;
	default:
		return mutex_take_again(mutex);
	}
}

static long act(void *data)
{
	const struct call *call = data;
	struct lock_request *request = call->request;
	struct holding *h = LOAD(&stand_in.holdings, relaxed);

	while (h && (h->thread != call->thread || h->mutex != request->mutex))
		h = h->next;
	request->stood_in = h || call->may_take;
	if (!request->stood_in)
		return 0;
	announce(request->mutex);
	request->error = h ? act_on_held(h, request) : take(call->thread, request->mutex);
	announce(NULL);
	return 0;
}

void stand_in_act(struct thread *self, struct lock_request *request, bool may_take)
{
	if (may_take || mutex_owner(request->mutex) == keeper_tid())
		keeper_run(act, &(struct call){ self, request, may_take });
}

static long give_for_proxy(void *word)
{
	for (struct holding *h = LOAD(&stand_in.holdings, relaxed); h; h = h->next) {
		if (h->wait && h->wait->proxy == word) {
			h->wait->given_up = true;
			h->wait = NULL;
			announce(h->mutex);
			give(h);
			announce(NULL);
			break;
		}
	}
	return 0;
}

static long forget_wait(void *request)
{
	for (struct holding *h = LOAD(&stand_in.holdings, relaxed); h; h = h->next)
		if (h->wait == request)
			h->wait = NULL;
	return 0;
}

long stand_in_forget_wait(struct thread *self)
{
	return keeper_run(forget_wait, POINTER_ARG(self, 1));
}

void stand_in_note_unlock(uint32_t *word)
{
	if (unlikely(LOAD(&stand_in.holdings, relaxed)))
		keeper_run(give_for_proxy, word);
}

static void abandon(struct holding *holding)
{
	pthread_mutex_t *mutex = holding->mutex;
	uint32_t seen = LOAD(mutex_word(mutex), relaxed);

	announce(mutex);
	forget(holding);
	while (!CAS(mutex_word(mutex), &seen, (seen & FUTEX_WAITERS) | FUTEX_OWNER_DIED))
		continue;
	if (!mutex_inherits(mutex) && seen & FUTEX_WAITERS)
		sys(SYS_futex, mutex_word(mutex), FUTEX_WAKE, 1);
	announce(NULL);
}

/* A mutex that is not robust stays locked, and may have been unmapped. */
static long abandon_all(void *thread)
{
	for (struct holding *h = LOAD(&stand_in.holdings, relaxed), *next; h; h = next) {
		next = h->next;
		if (h->thread == thread)
			(h->is_robust ? abandon : forget)(h);
	}
	return 0;
}

void stand_in_thread_exits(struct thread *self)
{
	if (unlikely(LOAD(&stand_in.holdings, relaxed)))
		keeper_run(abandon_all, self);
}
