/* Counts a thread's calls of two of libc's functions, which it looks up only when called. */
#include <dlfcn.h>
#include <pthread.h>

__thread int wrapped_calls;

static int pass_on(const char *name, pthread_mutex_t *mutex)
{
	wrapped_calls++;
	return ((int (*)(pthread_mutex_t *))dlsym(RTLD_NEXT, name))(mutex);
}

int pthread_mutex_lock(pthread_mutex_t *mutex)
{
	return pass_on("pthread_mutex_lock", mutex);
}

int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
	return pass_on("pthread_mutex_unlock", mutex);
}
