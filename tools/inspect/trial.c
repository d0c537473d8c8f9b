/* trial.c - the program that `weft doctor` runs under the runtime. It is here because no preload
 * reaches `weft` itself, which is static. */
#include <pthread.h>
#include <unistd.h>

#include "commands.h"

enum { LAST_KERNEL_ID = 1 << 22, TRIAL_SECONDS = 20 };

static void *note_id(void *id)
{
	*(pid_t *)id = gettid();
	return NULL;
}

int trial_main(int argc __attribute__((unused)), char **argv __attribute__((unused)))
{
	pthread_t thread;
	pid_t id = 0;

	alarm(TRIAL_SECONDS);
	return pthread_create(&thread, NULL, note_id, &id) || pthread_join(thread, NULL) ||
	       id < LAST_KERNEL_ID;
}
