/* A shared robust mutex is marked when its holder is killed, also if the holder found glibc's
 * pthread_mutex_lock in libc itself. Plug-ins loaded with RTLD_DEEPBIND, as PHP's are, bind that
 * way, and so do ctypes and JNA. */
#include "skip.h"
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <sys/mman.h>

static pthread_mutex_t *lock;
static int (*lock_in_libc)(pthread_mutex_t *), held[2];

static void *victim(void *arg)
{
	EQ(lock_in_libc(lock), 0);
	put(held[1], 'h');
	for (;;)
		pause();
	return arg;
}

static void *heir(void *arg)
{
	EQ(pthread_mutex_trylock(lock), EOWNERDEAD);
	return arg;
}

int main(void)
{
	pthread_mutexattr_t attr;
	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
	lock = mmap(NULL, sizeof *lock, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	need(pthread_mutex_init(lock, &attr) == 0, "shared robust mutexes");
	lock_in_libc = dlsym(dlopen(LIBC_SO, RTLD_NOW), "pthread_mutex_lock");
	need(lock_in_libc != NULL, "pthread_mutex_lock in libc");
	OK(pipe(held));

	pid_t child = OK(fork());
	if (child == 0)
		_exit(join(start(victim, 0)));
	get(held[0]);
	OK(kill(child, SIGKILL));
	EQ(reap(child), -SIGKILL);
	join(start(heir, 0));
}
