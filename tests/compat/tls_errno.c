/* errno and __thread variables keep their address and value across blocking calls. */
#include "check.h"

enum { THREADS = 16, ROUNDS = 20 };
static int ring[THREADS][2];
static __thread long mine;

static long *find_mine(void)
{
	return &mine;
}
static int *find_errno(void)
{
	return &errno;
}
/* Called through volatile pointers so that the compiler cannot reuse an earlier address. */
static long *(*volatile mine_now)(void) = find_mine;
static int *(*volatile errno_now)(void) = find_errno;

static void *pass_token(void *arg)
{
	long id = (long)arg, *mine_before = mine_now();
	int *errno_before = errno_now();
	EQ(mine, 0);
	for (int round = 0; round < ROUNDS; round++) {
		*mine_before = id * 100 + round;
		*errno_before = 1000 + id;
		put(ring[(id + 1) % THREADS][1], get(ring[id][0]));
		EQ(mine_now(), mine_before);
		EQ(errno_now(), errno_before);
		EQ(*mine_now(), id * 100 + round);
		EQ(*errno_now(), 1000 + id);
		EQ(close(-1), -1);
		EQ(*errno_before, EBADF);
	}
	return arg;
}

int main(void)
{
	for (int i = 0; i < THREADS; i++)
		OK(pipe(ring[i]));
	put(ring[0][1], 't');
	run_threads(THREADS, pass_token);
	run_threads(THREADS, pass_token); /* recycled stacks start with fresh TLS */
}
