/* PR_SET_TSC takes rdtsc from the calling thread alone, which can still block and be woken.
 * Sandboxes, and record-and-replay tools such as rr and Shadow, trap the instruction that way. */
#include "check.h"
#include <sys/prctl.h>
#include <x86intrin.h>

enum { THREADS = 8, ROUNDS = 10 };
static pthread_barrier_t everyone;

static void *worker(void *arg)
{
	int wanted = (long)arg % 2 ? PR_TSC_SIGSEGV : PR_TSC_ENABLE, mode;
	if (wanted == PR_TSC_SIGSEGV)
		OK(prctl(PR_SET_TSC, wanted));
	for (int round = 0; round < ROUNDS; round++) {
		pthread_barrier_wait(&everyone);
		OK(prctl(PR_GET_TSC, &mode));
		EQ(mode, wanted);
		if (wanted == PR_TSC_ENABLE)
			CHECK(__rdtsc(), !=, 0);
	}
	return arg;
}

int main(void)
{
	if (prctl(PR_SET_TSC, PR_TSC_ENABLE))
		return puts("no PR_SET_TSC"), 77;
	pthread_barrier_init(&everyone, NULL, THREADS);
	run_threads(THREADS, worker);
	CHECK(__rdtsc(), !=, 0);
}
