/* Threads that map and unmap their buffers, as malloc does with large ones, wait for one another in
 * the kernel. Kernel threads of their own would not help, so few get one. */
#include "kernel_threads.h"

#include <stdatomic.h>
#include <sys/mman.h>

enum { THREADS = 200, ROUNDS = 60, PAGE = 4096, BUFFER = 64 * PAGE };

static atomic_int working = THREADS;

static void *use_buffers(void *unused)
{
	for (int round = 0; round < ROUNDS; round++) {
		char *buffer = mmap(NULL, BUFFER, PROT_READ | PROT_WRITE,
				    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

		CHECK(buffer, !=, MAP_FAILED);
		for (int at = 0; at < BUFFER; at += PAGE)
			EQ(buffer[at]++, 0);
		OK(munmap(buffer, BUFFER));
		sleep_ms(1);
	}
	working--;
	return unused;
}

int main(void)
{
	int counter = open_kernel_thread_counter();
	long most = 0;

	for (int i = 0; i < THREADS; i++)
		pthread_detach(start(use_buffers, i));
	for (; working; sleep_ms(5)) {
		long now = count_kernel_threads_by(counter);

		most = now > most ? now : most;
	}
	if (getenv("WEFT_REQUIRE"))
		CHECK(most, <, THREADS / 4);
}
