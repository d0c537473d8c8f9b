/* A signal that is ignored by default stays pending if it is sent while blocked, however soon that
 * is after another of its number was dropped. */
#include "check.h"

enum { ROUNDS = 30000 };

static void *return_at_once(void *unused)
{
	return unused;
}

int main(void)
{
	join(start(return_at_once, 0));
	for (int round = 0; round < ROUNDS; round++) {
		OK(kill(getpid(), SIGWINCH));
		const sigset_t set = mask(SIG_BLOCK, SIGWINCH);

		OK(kill(getpid(), SIGWINCH));
		EQ(sigtimedwait(&set, NULL, &(struct timespec){ 0 }), SIGWINCH);
		mask(SIG_UNBLOCK, SIGWINCH);
	}
}
