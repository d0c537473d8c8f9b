/* locks.c - libc's functions on a mutex, for those that syscall/futex/shared_locks.h describes.
 * direct_locks.h does most calls on such a lock. For the length of any other, glibc's record of the
 * thread has the real id. The other locks that the thread holds keep knowing it by its usual id.
 *
 * Each function has two entries. The exported one goes on to the next library. The other takes the
 * place of libc's own in its symbol table, for callers that look there directly. */
#include "preload/locks.h"

#include <dlfcn.h>
#include <threads.h>

#include "base/clock.h"
#include "preload/libc_symbols.h"
#include "sched/kernel/lease.h"
#include "syscall/call/private_call.h"
#include "syscall/futex/direct_locks.h"
#include "syscall/futex/shared_locks.h"

#define RETRY_SPAN (500 * MICROSECOND)

typedef const struct timespec *deadline;

/* One call on such a mutex. */
struct visit {
	struct lock_request request;
	clockid_t clock;
	deadline until;
	pid_t usual_id;
	pthread_mutex_t proxy;
	struct _pthread_cleanup_buffer cleanup;
};

static struct {
	size_t id_offset; /* in its record of a thread; 0 until that has passed the check */
	/* Their handlers run on cancellation and on longjmp, and need no unwinder here. */
	void (*push_cleanup)(struct _pthread_cleanup_buffer *, void (*)(void *), void *);
	void (*pop_cleanup)(struct _pthread_cleanup_buffer *, int execute);
} glibc;

static int relock(pthread_mutex_t *mutex);

static inline bool kernel_may_read(const void *mutex)
{
	return unlikely(__atomic_load_n(&((const pthread_mutex_t *)mutex)->__data.__kind,
					__ATOMIC_RELAXED) &
			(KIND_ROBUST | KIND_INHERITS));
}

static _Atomic pid_t *id_field(void)
{
	return (_Atomic pid_t *)((char *)__builtin_thread_pointer() + glibc.id_offset);
}

/* Between two tries of the stand-in. Returns why not to try again, or 0. */
static int wait_a_moment(const struct visit *visit)
{
	const struct timespec moment = time_to_timespec(RETRY_SPAN);
	deadline until = visit->until;

	if (until && (until->tv_nsec < 0 || until->tv_nsec >= SECOND))
		return EINVAL;
	if (until && (until->tv_sec < 0 || clock_read(visit->clock) >= time_from_timespec(*until)))
		return ETIMEDOUT;
	arch_program_syscall(SYS_nanosleep, (long)&moment, 0, 0, 0, 0);
	return 0;
}

static void finish(void *data)
{
	struct visit *visit = data;

	if (visit->request.given_up)
		visit->request.error = relock(visit->request.mutex);
	else if (visit->request.stood_in) /* glibc refused to wait */
		private_call(stand_in_forget_wait, (long)&visit->request, 0, 0);
	else if (LOAD(id_field(), relaxed) == visit->request.real_id) /* not so after a fork */
		STORE(id_field(), visit->usual_id, relaxed);
}

/* glibc unlocks once it is sure to hear of a signal. A mutex that looks contended lets the runtime
 * see that moment. */
static pthread_mutex_t *make_proxy(struct visit *visit)
{
	visit->proxy.__data = (struct __pthread_mutex_s){
		.__lock = (int)(visit->usual_id | FUTEX_WAITERS),
		.__count = 1,
		.__owner = visit->usual_id,
		.__nusers = 1,
		.__kind = KIND_INHERITS,
	};
	return &visit->proxy;
}

/* Each lock that the thread holds has one pin. An unlock or a wait that reports ENOTRECOVERABLE has
 * let go. */
static void settle_pins(const struct lock_request *request, int error)
{
	bool gives = request->action == LOCK_GIVE, waits = request->action == LOCK_GIVE_TO_WAIT;
	bool has_given = error == ENOTRECOVERABLE ? gives || waits : gives && !error;

	shared_lock_resume_outer_call(request);
	if (has_given || (request->pinned && error && error != EOWNERDEAD))
		lease_unpin();
}

static bool act_directly(struct visit *visit)
{
	int error = mutex_act_directly(&visit->request, visit->clock, visit->until);

	if (error == LEFT_TO_GLIBC)
		return false;
	if (LOAD(id_field(), relaxed) == visit->request.recorded_id) /* not so after a fork */
		settle_pins(&visit->request, error);
	visit->request.error = error;
	return true;
}

/* Returns the mutex to call glibc with, or NULL if the request has its result. Another library that
 * wraps the function must see the call. */
static pthread_mutex_t *begin(struct visit *visit, bool is_wrapped)
{
	struct lock_request *request = &visit->request;
	int kind = request->mutex->__data.__kind;

	if (!arch_active || !glibc.id_offset || !(kind & KIND_SHARED) || kind & KIND_PROTECTS ||
	    (visit->clock != CLOCK_REALTIME && visit->clock != CLOCK_MONOTONIC))
		return request->mutex;
	request->proxy = (uint32_t *)&visit->proxy.__data.__lock;
	request->recorded_id = LOAD(id_field(), relaxed);
	do {
		request->stood_in = false;
		private_call(shared_lock_prepare, (long)request, 0, 0);
	} while (request->stood_in && request->action == LOCK_TAKE && request->error == EBUSY &&
		 !(request->error = wait_a_moment(visit)));
	if (request->stood_in && request->action != LOCK_GIVE_TO_WAIT)
		return NULL;
	if (!request->stood_in && !request->real_id)
		return request->mutex;
	if (!request->stood_in && !is_wrapped && act_directly(visit))
		return NULL;
	visit->usual_id = LOAD(id_field(), relaxed);
	glibc.push_cleanup(&visit->cleanup, finish, visit);
	if (request->stood_in)
		return make_proxy(visit);
	private_call(shared_lock_publish_id, 0, 0, 0);
	STORE(id_field(), request->real_id, relaxed);
	return request->mutex;
}

/* Returns an error that replaces glibc's result, or 0. */
static int end(struct visit *visit, int error)
{
	const struct lock_request *request = &visit->request;
	bool is_same_process = visit->usual_id && LOAD(id_field(), relaxed) == request->real_id;

	if (visit->usual_id)
		glibc.pop_cleanup(&visit->cleanup, true);
	if (is_same_process)
		settle_pins(request, error);
	return request->error;
}

static int as_posix(int error)
{
	return error;
}

static int as_c11(int error)
{
	if (error == EBUSY || error == ETIMEDOUT)
		return error == EBUSY ? thrd_busy : thrd_timedout;
	return error ? thrd_error : thrd_success;
}

/* Name, form of result, action, clock and deadline of a lock, parameters, arguments. */
/* clang-format off */
#define UNTIMED CLOCK_REALTIME, NULL
#define FUNCTIONS(X)                                                                               \
	X(pthread_mutex_lock, as_posix, LOCK_TAKE, (UNTIMED), (pthread_mutex_t *mutex), (mutex))   \
	X(pthread_mutex_trylock, as_posix, LOCK_TRY, (UNTIMED), (pthread_mutex_t *mutex), (mutex)) \
	X(pthread_mutex_unlock, as_posix, LOCK_GIVE, (UNTIMED), (pthread_mutex_t *mutex), (mutex)) \
	X(pthread_mutex_consistent, as_posix, LOCK_REPAIR, (UNTIMED),                              \
	  (pthread_mutex_t *mutex), (mutex))                                                       \
	X(pthread_mutex_timedlock, as_posix, LOCK_TAKE, (CLOCK_REALTIME, until),                   \
	  (pthread_mutex_t *mutex, deadline until), (mutex, until))                                \
	X(pthread_mutex_clocklock, as_posix, LOCK_TAKE, (clock, until),                            \
	  (pthread_mutex_t *mutex, clockid_t clock, deadline until), (mutex, clock, until))        \
	X(pthread_cond_wait, as_posix, LOCK_GIVE_TO_WAIT, (UNTIMED),                               \
	  (pthread_cond_t *cond, pthread_mutex_t *mutex), (cond, mutex))                           \
	X(pthread_cond_timedwait, as_posix, LOCK_GIVE_TO_WAIT, (UNTIMED),                          \
	  (pthread_cond_t *cond, pthread_mutex_t *mutex, deadline until), (cond, mutex, until))    \
	X(pthread_cond_clockwait, as_posix, LOCK_GIVE_TO_WAIT, (UNTIMED),                          \
	  (pthread_cond_t *cond, pthread_mutex_t *mutex, clockid_t clock, deadline until),         \
	  (cond, mutex, clock, until))                                                             \
	X(mtx_lock, as_c11, LOCK_TAKE, (UNTIMED), (mtx_t *mutex), (mutex))                         \
	X(mtx_trylock, as_c11, LOCK_TRY, (UNTIMED), (mtx_t *mutex), (mutex))                       \
	X(mtx_unlock, as_c11, LOCK_GIVE, (UNTIMED), (mtx_t *mutex), (mutex))                       \
	X(mtx_timedlock, as_c11, LOCK_TAKE, (CLOCK_REALTIME, until),                               \
	  (mtx_t *mutex, deadline until), (mutex, until))                                          \
	X(cnd_wait, as_c11, LOCK_GIVE_TO_WAIT, (UNTIMED), (cnd_t *cond, mtx_t *mutex),             \
	  (cond, mutex))                                                                           \
	X(cnd_timedwait, as_c11, LOCK_GIVE_TO_WAIT, (UNTIMED),                                     \
	  (cnd_t *cond, mtx_t *mutex, deadline until), (cond, mutex, until))
/* clang-format on */

static void *find_next(const char *name)
{
	void *next = dlsym(RTLD_NEXT, name);

	/* glibc before 2.36 answers with the version for an older pthread_cond_t. */
	if (!memcmp(name, "pthread_cond", sizeof("pthread_cond") - 1) &&
	    name[sizeof("pthread_cond")] != 'c' && next == dlvsym(RTLD_NEXT, name, "GLIBC_2.2.5"))
		next = dlvsym(RTLD_NEXT, name, "GLIBC_2.3.2");
	return next;
}

/* An ordinary mutex costs two tests and a jump. A library may lock before the constructors run. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are whole lists */
#define SPREAD(...) __VA_ARGS__
#define DEFINE(name, convert, what, timing, parameters, arguments)                        \
	static __typeof__(name) *next_##name, *libc_##name;                               \
	__attribute__((noinline)) static int carefully_##name(SPREAD parameters,          \
							      __typeof__(name) *function) \
	{                                                                                 \
		struct visit visit = { { .mutex = (void *)mutex, .action = what },        \
				       SPREAD timing,                                     \
				       .usual_id = 0 };                                   \
		if (!function)                                                            \
			function = next_##name = find_next(#name);                        \
		if (kernel_may_read(mutex) &&                                             \
		    !(mutex = (void *)begin(&visit, function != libc_##name)))            \
			return convert(visit.request.error);                              \
		int result = function arguments,                                          \
		    error = end(&visit, result == convert(EOWNERDEAD) ? 0 : result);      \
		return error ? convert(error) : result;                                   \
	}                                                                                 \
	static int within_libc_##name parameters                                          \
	{                                                                                 \
		if (kernel_may_read(mutex))                                               \
			return carefully_##name(SPREAD arguments, libc_##name);           \
		return libc_##name arguments;                                             \
	}                                                                                 \
	EXPORTED int name parameters                                                      \
	{                                                                                 \
		if (kernel_may_read(mutex) || unlikely(!next_##name))                     \
			return carefully_##name(SPREAD arguments, next_##name);           \
		return next_##name arguments;                                             \
	}
#define FIND_NEXT(name, ...) next_##name = find_next(#name);
#define FIND(name, ...) \
	FIND_NEXT(name) \
	libc_##name = libc_symbol(#name);
#define REPLACE(name, ...)                                           \
	libc_symbol_replace(#name, libc_##name, within_libc_##name); \
	libc_symbol_replace("__" #name, libc_##name, within_libc_##name);
/* NOLINTEND(bugprone-macro-parentheses) */

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
FUNCTIONS(DEFINE)

/* glibc before 2.34 gave programs other names too, which mean its own functions. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names */
#define ALIAS(name, old)                                              \
	EXPORTED int old_##name(pthread_mutex_t *mutex) __asm__(old); \
	int old_##name(pthread_mutex_t *mutex)                        \
	{                                                             \
		if (!libc_##name)                                     \
			libc_##name = libc_symbol(#name);             \
		return within_libc_##name(mutex);                     \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

ALIAS(pthread_mutex_lock, "__pthread_mutex_lock")
ALIAS(pthread_mutex_trylock, "__pthread_mutex_trylock")
ALIAS(pthread_mutex_unlock, "__pthread_mutex_unlock")
ALIAS(pthread_mutex_consistent, "pthread_mutex_consistent_np")

/* The exported waits also catch callers that ask for glibc's first kind of condition variable,
 * whose layout differs. So those callers must get today's kind from the other functions too. */
/* clang-format off */
#define UNWATCHED(X)                                                                        \
	X(pthread_cond_init, (pthread_cond_t *cond, const pthread_condattr_t *attributes),  \
	  (cond, attributes))                                                               \
	X(pthread_cond_destroy, (pthread_cond_t *cond), (cond))                             \
	X(pthread_cond_signal, (pthread_cond_t *cond), (cond))                              \
	X(pthread_cond_broadcast, (pthread_cond_t *cond), (cond))
/* clang-format on */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are whole lists */
#define FORWARD(name, parameters, arguments)  \
	static __typeof__(name) *next_##name; \
	EXPORTED int name parameters          \
	{                                     \
		if (unlikely(!next_##name))   \
			FIND_NEXT(name)       \
		return next_##name arguments; \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
UNWATCHED(FORWARD)

static int relock(pthread_mutex_t *mutex)
{
	return within_libc_pthread_mutex_lock(mutex);
}

/* glibc describes its record to debuggers: a field's bits, its count and its offset. */
static size_t find_id_offset(void)
{
	const uint32_t *field = libc_symbol("_thread_db_pthread_tid");
	const uint32_t *size = libc_symbol("_thread_db_sizeof_pthread");

	if (!field || !size || field[0] != 8 * sizeof(pid_t) || field[1] != 1 ||
	    field[2] + sizeof(pid_t) > *size)
		return 0;
	const pid_t *id = (const pid_t *)((char *)__builtin_thread_pointer() + field[2]);

	return *id == sys(SYS_gettid) ? field[2] : 0;
}

const char *locks_init(void)
{
	FUNCTIONS(FIND)
	UNWATCHED(FIND_NEXT)
	glibc.push_cleanup = libc_symbol("_pthread_cleanup_push");
	glibc.pop_cleanup = libc_symbol("_pthread_cleanup_pop");
	if (!glibc.push_cleanup || !glibc.pop_cleanup || !(glibc.id_offset = find_id_offset()))
		return "glibc's record of a thread is not as expected";
	direct_locks_init(libc_pthread_mutex_trylock, libc_pthread_mutex_unlock);
	if (!libc_symbols_unlock(true))
		return "libc's symbol table cannot be changed";
	FUNCTIONS(REPLACE)
	libc_symbol_replace("pthread_mutex_consistent_np", libc_pthread_mutex_consistent,
			    within_libc_pthread_mutex_consistent);
	libc_symbols_unlock(false);
	return NULL;
}
