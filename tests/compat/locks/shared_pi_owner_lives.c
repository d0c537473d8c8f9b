/* A priority-inheriting futex in shared memory gives ESRCH if its owner has ended, and only then.
 */
#include "check.h"
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum { LONGEST_MS = 1000, DELAYS = 1021 };
static atomic_uint *word;
static atomic_int over;

static void delay(int steps)
{
	for (volatile int i = 0; i < steps; i++)
		continue;
}

static void *come_and_go(void *arg)
{
	const unsigned id = gettid();

	for (unsigned round = 0; !over; round++) {
		unsigned unowned = 0, own = id;

		delay(round % DELAYS);
		if (!atomic_compare_exchange_strong(word, &unowned, id))
			continue;
		for (unsigned i = 0; i < round % DELAYS && *word == id; i++)
			continue;
		if (!atomic_compare_exchange_strong(word, &own, 0))
			OK(syscall(SYS_futex, word, FUTEX_UNLOCK_PI));
	}
	return arg;
}

static void *keep_trying(void *arg)
{
	for (long began = now_ms(); now_ms() - began < LONGEST_MS;) {
		if (syscall(SYS_futex, word, FUTEX_TRYLOCK_PI))
			EQ(errno, EAGAIN);
		else
			OK(syscall(SYS_futex, word, FUTEX_UNLOCK_PI));
	}
	over = 1;
	return arg;
}

static void *find_dead(void *arg)
{
	FAILS(syscall(SYS_futex, word, FUTEX_LOCK_PI, 0, NULL), ESRCH);
	return arg;
}

int main(void)
{
	siginfo_t info;

	word = mmap(NULL, sizeof *word, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t child = OK(fork());

	if (child == 0)
		_exit(0);
	OK(waitid(P_PID, child, &info, WEXITED | WNOWAIT));
	*word = child;
	join(start(find_dead, 0));
	EQ(reap(child), 0);
	join(start(find_dead, 0));

	*word = 0;
	pthread_t owner = start(come_and_go, 0);

	join(start(keep_trying, 0));
	join(owner);
}
