/* Each thread has its own rights to a protection key, even a key made before the first thread, and
 * a new thread starts with its creator's. V8 and Wasmtime guard code and sandboxes with them. */
#include "check.h"
#include <sys/mman.h>

enum { THREADS = 12, ROUNDS = 20 };
static pthread_barrier_t everyone;
static int key;

static void *holder(void *arg)
{
	const int choices[] = { 0, PKEY_DISABLE_ACCESS, PKEY_DISABLE_WRITE };
	int rights = choices[(long)arg % 3];
	EQ(pkey_get(key), PKEY_DISABLE_WRITE);
	OK(pkey_set(key, rights));
	for (int round = 0; round < ROUNDS; round++) {
		pthread_barrier_wait(&everyone);
		EQ(pkey_get(key), rights);
	}
	return arg;
}

int main(void)
{
	key = pkey_alloc(0, PKEY_DISABLE_WRITE);
	if (key < 0)
		return puts("no protection keys"), 77;
	pthread_barrier_init(&everyone, NULL, THREADS);
	run_threads(THREADS, holder);
	EQ(pkey_get(key), PKEY_DISABLE_WRITE);
}
