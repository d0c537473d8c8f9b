/* A futex word that was private is reached from another process once shared memory takes its place.
 */
#include "check.h"
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum { PAGE = 4096, ROUNDS = 4 };

static unsigned *map(void *at, int flags)
{
	return (unsigned *)CHECK(
		mmap(at, PAGE, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | flags, -1, 0), !=,
		MAP_FAILED);
}

static long wake(unsigned *word)
{
	return OK(syscall(SYS_futex, word, FUTEX_WAKE, 1));
}

static void *alternate(void *unused)
{
	unsigned *word = map(NULL, MAP_PRIVATE);

	for (int round = 0; round < ROUNDS; round++) {
		EQ(wake(word), 0);
		map(word, MAP_SHARED | MAP_FIXED);
		EQ(wake(word), 0);
		pid_t child = OK(fork());

		if (!child)
			_exit(syscall(SYS_futex, word, FUTEX_WAIT, 0, NULL) != 0);
		while (!wake(word))
			sleep_ms(1);
		EQ(reap(child), 0);
		map(word, MAP_PRIVATE | MAP_FIXED);
	}
	return unused;
}

int main(void)
{
	map(NULL, MAP_SHARED); /* so that there always is some */
	return (int)join(start(alternate, 0));
}
