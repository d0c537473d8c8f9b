#include "syscall/futex/direct_locks.h"

/* One call. */
struct attempt {
	pthread_mutex_t *mutex;
	pid_t id;
	bool only_tries;
	clockid_t clock;
	const struct timespec *until;
	bool last_died;
};

static struct {
	mutex_function *try_take, *give;
	/* Of the robust list's head in its record of a thread, or 0. */
	_Atomic ptrdiff_t list_offset;
} glibc;

void direct_locks_init(mutex_function *try_take, mutex_function *give)
{
	glibc.try_take = try_take;
	glibc.give = give;
}

static struct robust_list_head *own_list(void)
{
	return (void *)((char *)__builtin_thread_pointer() + LOAD(&glibc.list_offset, relaxed));
}

/* Each entry, and the head too, follows a pointer to the entry before it. */
static void **back_link(const struct robust_list *link)
{
	return (void **)((uintptr_t)link & ~1UL) - 1;
}

/* The list that the kernel knows may be one of the program's own, so glibc is made to show its. */
static OUT_OF_LINE bool find_list(void)
{
	pthread_mutex_t sample = { .__data.__kind = KIND_ROBUST | KIND_SHARED };
	const struct robust_list *entry = mutex_entry(&sample);

	if (glibc.try_take(&sample))
		return false;
	const struct robust_list_head *head = *back_link(entry);
	bool is_as_expected = head && head->list.next == entry && *back_link(entry->next) == entry;

	if (is_as_expected)
		STORE(&glibc.list_offset, (const char *)head - (char *)__builtin_thread_pointer(),
		      relaxed);
	glibc.give(&sample);
	return is_as_expected;
}

/* The process may be killed at any instruction, and the kernel then walks the list. This names a
 * mutex that may be owned and yet not be listed. */
static void set_pending(struct robust_list *link)
{
	atomic_signal_fence(memory_order_seq_cst);
	own_list()->list_op_pending = link;
	atomic_signal_fence(memory_order_seq_cst);
}

static void list_mutex(pthread_mutex_t *mutex)
{
	struct robust_list *head = &own_list()->list, *entry = mutex_entry(mutex);

	*back_link(entry) = head;
	entry->next = head->next;
	*back_link(head->next) = entry;
	atomic_signal_fence(memory_order_seq_cst);
	head->next = mutex_link(mutex);
}

static void unlist_mutex(pthread_mutex_t *mutex)
{
	struct robust_list *entry = mutex_entry(mutex), *before = *back_link(entry);

	*back_link(entry->next) = before;
	before->next = entry->next;
	atomic_signal_fence(memory_order_seq_cst);
	mutex->__data.__list = (__pthread_list_t){ NULL, NULL };
}

static long futex(const void *word, int command, uint32_t value, const struct timespec *until)
{
	return arch_program_syscall(SYS_futex, (long)word, command, value, (long)until,
				    FUTEX_BITSET_MATCH_ANY);
}

static int acquire_plain(struct attempt *a)
{
	const int wall_clock = a->clock == CLOCK_REALTIME ? FUTEX_CLOCK_REALTIME : 0;
	_Atomic uint32_t *word = mutex_word(a->mutex);
	/* The unlock that wakes this thread also takes away the mark of all other waiters. */
	uint32_t others_mark = 0;

	for (;;) {
		uint32_t seen = LOAD(word, relaxed);

		a->last_died = seen & FUTEX_OWNER_DIED;
		if (a->last_died || !(seen & FUTEX_TID_MASK)) {
			if (mutex_claim(a->mutex, &seen, a->id | others_mark))
				return 0;
		} else if (a->only_tries) {
			return EBUSY;
		} else if (seen & FUTEX_WAITERS || CAS(word, &seen, seen | FUTEX_WAITERS)) {
			others_mark = FUTEX_WAITERS;
			long result =
				futex(word, a->until ? FUTEX_WAIT_BITSET | wall_clock : FUTEX_WAIT,
				      seen | FUTEX_WAITERS, a->until);

			if (result && result != -EAGAIN && result != -EINTR)
				return result == -ETIMEDOUT ? ETIMEDOUT : LEFT_TO_GLIBC;
		}
	}
}

static int acquire_inheriting(struct attempt *a)
{
	uint32_t seen = 0;

	if (CAS(mutex_word(a->mutex), &seen, a->id))
		return 0;
	if (a->only_tries)
		return seen & FUTEX_OWNER_DIED ? LEFT_TO_GLIBC : EBUSY;
	long result =
		futex(mutex_word(a->mutex),
		      a->clock == CLOCK_REALTIME ? FUTEX_LOCK_PI : FUTEX_LOCK_PI2, 0, a->until);

	if (result)
		return result == -ETIMEDOUT ? ETIMEDOUT : LEFT_TO_GLIBC;
	a->last_died = mutex_take_death_mark(a->mutex);
	return 0;
}

/* The next owner may destroy the mutex, so nothing is read from it afterwards. */
static void release(pthread_mutex_t *mutex, uint32_t id)
{
	_Atomic uint32_t *word = mutex_word(mutex);

	if (mutex_inherits(mutex)) {
		if (!CAS(word, &id, 0))
			futex(word, FUTEX_UNLOCK_PI, 0, NULL);
	} else if (EXCHANGE(word, 0, release) & FUTEX_WAITERS) {
		futex(word, FUTEX_WAKE, 1, NULL);
	}
}

static int take(struct attempt *a)
{
	pthread_mutex_t *mutex = a->mutex;
	const bool is_robust = mutex_is_robust(mutex);

	set_pending(is_robust ? mutex_link(mutex) : NULL);
	int error = mutex_inherits(mutex) ? acquire_inheriting(a) : acquire_plain(a);

	if (!error && (error = mutex_note_taken(mutex, a->id, a->last_died)) == ENOTRECOVERABLE)
		release(mutex, a->id);
	else if (is_robust && (!error || error == EOWNERDEAD))
		list_mutex(mutex);
	set_pending(NULL);
	return error;
}

static int give(pthread_mutex_t *mutex, pid_t id)
{
	if (mutex_is_held_again(mutex))
		return mutex_note_given(mutex);
	if (mutex_is_robust(mutex)) {
		set_pending(mutex_link(mutex));
		unlist_mutex(mutex);
	}
	mutex_note_given(mutex);
	release(mutex, id);
	set_pending(NULL);
	return 0;
}

int mutex_act_directly(const struct lock_request *request, clockid_t clock,
		       const struct timespec *until)
{
	struct attempt attempt = {
		request->mutex, request->real_id, request->action == LOCK_TRY, clock, until, false
	};
	const bool is_held = mutex_owner(request->mutex) == request->real_id;

	if (unlikely(!LOAD(&glibc.list_offset, relaxed)) && !find_list())
		return LEFT_TO_GLIBC;
	if (request->action == LOCK_GIVE)
		return is_held ? give(request->mutex, request->real_id) : LEFT_TO_GLIBC;
	if (request->action != LOCK_TAKE && request->action != LOCK_TRY)
		return LEFT_TO_GLIBC;
	if (!is_held)
		return take(&attempt);
	return mutex_type(request->mutex) == PTHREAD_MUTEX_RECURSIVE ?
		       mutex_take_again(request->mutex) :
		       LEFT_TO_GLIBC;
}
