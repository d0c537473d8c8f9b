/* Counts a thread's calls of two of libc's functions, which it looks up only when called. It may
 * take a lock of its own meanwhile. */
#include <dlfcn.h>
#include <pthread.h>

__thread int wrapped_calls;
pthread_mutex_t *wrapper_lock;

static int pass_on(const char *name, pthread_mutex_t *mutex)
{
	wrapped_calls += mutex != wrapper_lock;
	if (wrapper_lock && mutex != wrapper_lock &&
	    (pthread_mutex_lock(wrapper_lock) || pthread_mutex_unlock(wrapper_lock)))
		return -1;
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
