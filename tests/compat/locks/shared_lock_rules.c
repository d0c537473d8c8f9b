/* Each kind of robust or priority-inheriting mutex in shared memory answers a second lock, a
 * stranger's unlock, a deadline and its owner's death as POSIX says. An owner that ends loses just
 * the locks that it still holds, however private and shared ones alternate in its list. */
#include "shared_lock.h"

static const int kinds[] = { ROBUST | PRIVATE, ROBUST, ROBUST | INHERITS, ROBUST | PRIVATE,
			     ROBUST };
enum { LOCKS = sizeof(kinds) / sizeof(*kinds) };
static pthread_mutex_t *locks[LOCKS], *subject;

static void expect_timeout(clockid_t clock)
{
	const long deadline = clock_ms(clock) + 3;
	const struct timespec until = { deadline / 1000, deadline % 1000 * 1000000 };

	EQ(pthread_mutex_clocklock(subject, clock, &until), ETIMEDOUT);
	CHECK(clock_ms(clock), >=, deadline);
}

static void *be_refused(void *unused)
{
	EQ(pthread_mutex_trylock(subject), EBUSY);
	EQ(pthread_mutex_unlock(subject), EPERM);
	expect_timeout(CLOCK_REALTIME);
	expect_timeout(CLOCK_MONOTONIC);
	EQ(pthread_mutex_timedlock(subject, &(struct timespec){ 0, -1 }), EINVAL);
	return unused;
}

static void *take_twice(void *type)
{
	EQ(pthread_mutex_timedlock(subject, &(struct timespec){ 0, 0 }), 0);
	if ((long)type == PTHREAD_MUTEX_RECURSIVE) {
		EQ(pthread_mutex_lock(subject), 0);
		EQ(pthread_mutex_trylock(subject), 0);
		EQ(pthread_mutex_unlock(subject), 0);
		EQ(pthread_mutex_unlock(subject), 0);
	} else if ((long)type == PTHREAD_MUTEX_ERRORCHECK) {
		EQ(pthread_mutex_lock(subject), EDEADLK);
	} else {
		EQ(pthread_mutex_trylock(subject), EBUSY);
	}
	join(start(be_refused, 0));
	EQ(pthread_mutex_unlock(subject), 0);
	EQ(pthread_mutex_unlock(subject), EPERM);
	EQ(pthread_mutex_destroy(subject), 0);
	EQ(pthread_mutex_lock(subject), EINVAL);
	EQ(pthread_mutex_trylock(subject), EINVAL);
	return NULL;
}

static void *keep_subject(void *unused)
{
	EQ(pthread_mutex_lock(subject), 0);
	return unused;
}

static void *spoil(void *unused)
{
	join(start(keep_subject, 0));
	EQ(pthread_mutex_lock(subject), EOWNERDEAD);
	EQ(pthread_mutex_unlock(subject), 0);
	EQ(pthread_mutex_lock(subject), ENOTRECOVERABLE);
	EQ(pthread_mutex_lock(subject), ENOTRECOVERABLE);
	return unused;
}

static void *keep_some(void *kept)
{
	for (int i = 0; i < LOCKS; i++)
		EQ(pthread_mutex_lock(locks[i]), 0);
	for (int turn = 0; turn < LOCKS; turn++)
		if (!((long)kept >> (turn * 2 % LOCKS) & 1))
			EQ(pthread_mutex_unlock(locks[turn * 2 % LOCKS]), 0);
	return NULL;
}

static void *be_killed(void *kept)
{
	keep_some(kept);
	return (void *)(long)kill(getpid(), SIGKILL);
}

static void *inherit(void *kept)
{
	for (int i = 0; i < LOCKS; i++) {
		const int has_died = (int)((long)kept >> i & 1);

		EQ(pthread_mutex_trylock(locks[i]), has_died ? EOWNERDEAD : 0);
		if (has_died)
			EQ(pthread_mutex_consistent(locks[i]), 0);
		EQ(pthread_mutex_unlock(locks[i]), 0);
	}
	return NULL;
}

int main(void)
{
	const int types[] = { PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_ERRORCHECK,
			      PTHREAD_MUTEX_RECURSIVE };
	long shared = 0;

	for (int kind = ROBUST; kind <= (ROBUST | INHERITS); kind++)
		for (int i = 0; i < 3; i++) {
			subject = new_lock(kind, types[i]);
			join(start(take_twice, types[i]));
			subject = new_lock(kind, types[i]);
			if (kind & ROBUST)
				join(start(spoil, 0));
		}
	for (int i = 0; i < LOCKS; i++) {
		locks[i] = new_lock(kinds[i], PTHREAD_MUTEX_NORMAL);
		shared |= !(kinds[i] & PRIVATE) << i;
	}
	for (long kept = 0; kept < 1 << LOCKS; kept++) {
		join(start(keep_some, kept));
		join(start(inherit, kept));
		pid_t child = OK(fork());

		if (!child)
			join(start(be_killed, kept));
		EQ(reap(child), -SIGKILL);
		join(start(inherit, kept & shared));
	}
}
