/* Threads that send from a mapped file which is slow to answer keep no other thread from running.
 */
#include "slowfs.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/socket.h>

enum { SENDERS = 48, ROUNDS = 50 };

static char *map;
static struct {
	atomic_bool asked, may_answer;
} * shared;

static void serve(void)
{
	for (struct request r;;) {
		if (slowfs_next(&r) != FUSE_READ)
			continue;
		shared->asked = true;
		while (!shared->may_answer)
			sleep_ms(1);
		slowfs_reply_page(&r);
	}
}

static void *send_pages(void *index)
{
	int ends[2];

	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	for (int round = 0; round < ROUNDS; round++) {
		char expected = (char)((long)index + 1);

		EQ(send(ends[0], round == ROUNDS / 2 ? map + (long)index * PAGE : &expected, 1, 0),
		   1);
		EQ(get(ends[1]), expected);
		sched_yield();
	}
	return NULL;
}

static void *allow_answers(void *unused)
{
	while (!shared->asked)
		sleep_ms(1);
	for (int i = 0; i < 50; i++)
		sleep_ms(1);
	shared->may_answer = true;
	return unused;
}

int main(void)
{
	shared = shared_memory(sizeof(*shared));
	map = slowfs_map(serve);
	pthread_t bystander = start(allow_answers, 0);

	run_threads(SENDERS, send_pages);
	join(bystander);
}
