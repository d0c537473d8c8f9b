/* Preloaded into a test that makes no thread, so that weft is active in it and in its children. */
#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { STACK_BYTES = 256 << 10 };

static void *park(void *unused)
{
	static int never;

	for (;;)
		syscall(SYS_futex, &never, FUTEX_WAIT_PRIVATE, 0, NULL);
	return unused;
}

static void start_parked_thread(void)
{
	int saved = errno;
	pthread_attr_t attributes;
	pthread_t thread;
	sigset_t all;

	sigfillset(&all);
	pthread_attr_init(&attributes);
	pthread_attr_setsigmask_np(&attributes, &all);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	pthread_create(&thread, &attributes, park, NULL); /* a test of limits may make this fail */
	pthread_attr_destroy(&attributes);
	errno = saved;
}

__attribute__((constructor)) static void start(void)
{
	start_parked_thread();
	pthread_atfork(NULL, NULL, start_parked_thread);
}
