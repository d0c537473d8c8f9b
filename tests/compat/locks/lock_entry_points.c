/* A shared robust mutex is marked when its holder is killed, whichever of libc's names took it and
 * however that name was found. Each version of a condition variable works too. */
#include "check.h"
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <sys/mman.h>
#include <threads.h>

int first_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex);
int first_cond_signal(pthread_cond_t *cond);
__asm__(".symver first_cond_wait, pthread_cond_wait@GLIBC_2.2.5\n"
	".symver first_cond_signal, pthread_cond_signal@GLIBC_2.2.5");

static const struct timespec past = { 1, 0 };
static pthread_mutex_t *lock, plain = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t cond = PTHREAD_COND_INITIALIZER;
static void *where;
static int held[2], signalled;

static void *find(const char *name)
{
	void *function = dlsym(where, name);

	return (void *)CHECK(function ? function : dlvsym(where, name, "GLIBC_2.2.5"), !=, 0);
}

static void *victim(void *name)
{
	if (strstr(name, "wait")) {
		int (*wait)(void *, void *, const struct timespec *) = find(name);

		EQ(pthread_mutex_lock(lock), 0);
		EQ(wait(&cond, lock, &past), *(char *)name == 'c' ? thrd_timedout : ETIMEDOUT);
	} else if (strstr(name, "clock")) {
		EQ(((__typeof__(pthread_mutex_clocklock) *)find(name))(lock, CLOCK_MONOTONIC,
								       &past),
		   0);
	} else if (strstr(name, "timed")) {
		EQ(((__typeof__(pthread_mutex_timedlock) *)find(name))(lock, &past), 0);
	} else {
		EQ(((__typeof__(pthread_mutex_lock) *)find(name))(lock), 0);
	}
	put(held[1], 'h');
	for (;;)
		pause();
	return name;
}

static void *recover(void *unused)
{
	EQ(pthread_mutex_trylock(lock), EOWNERDEAD);
	EQ(((int (*)(void *))find("pthread_mutex_consistent"))(lock), 0);
	EQ(((int (*)(void *))find("pthread_mutex_unlock"))(lock), 0);
	return unused;
}

static void test(const char *name)
{
	pid_t child = OK(fork());

	if (child == 0)
		_exit(join(start(victim, (long)name)));
	get(held[0]);
	OK(kill(child, SIGKILL));
	EQ(reap(child), -SIGKILL);
	join(start(recover, 0));
}

static void *signaller(void *unused)
{
	EQ(pthread_mutex_lock(&plain), 0);
	signalled = 1;
	EQ(first_cond_signal(&cond), 0);
	EQ(pthread_mutex_unlock(&plain), 0);
	return unused;
}

int main(void)
{
	static const char *const names[] = {
		"pthread_mutex_lock",
		"pthread_mutex_trylock",
		"pthread_mutex_timedlock",
		"pthread_mutex_clocklock",
		"__pthread_mutex_lock",
		"__pthread_mutex_trylock",
		"mtx_lock",
		"mtx_trylock",
		"mtx_timedlock",
		"pthread_cond_timedwait",
		"cnd_timedwait",
	};
	pthread_mutexattr_t attr;

	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
	pthread_mutexattr_settype(&attr, PTHREAD_MUTEX_RECURSIVE);
	lock = mmap(NULL, sizeof *lock, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	EQ(pthread_mutex_init(lock, &attr), 0);
	OK(pipe(held));
	for (size_t i = 0; i < 2 * sizeof names / sizeof *names; i++) {
		where = i % 2 ? dlopen(LIBC_SO, RTLD_NOW) : RTLD_DEFAULT;
		test(names[i / 2]);
	}

	EQ(pthread_mutex_lock(&plain), 0);
	pthread_t t = start(signaller, 0);

	while (!signalled)
		EQ(first_cond_wait(&cond, &plain), 0);
	join(t);
}
