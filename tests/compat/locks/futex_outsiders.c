/* The very first wake from a child that shares memory, or from a ring, finds every thread that is
 * asleep, however many there are. It changes no word, and no wait ends without it. */
#include "../io/files.h"
#include "futex_ring.h"
#include "skip.h"

#include <sched.h>

enum { CROWD = 1100, WORDS = 3 };
enum { VFORK, VFORK_WITH_HANDLER, COMPANION, POLLED_RING, EARLY_RING };

static unsigned words[WORDS], unused_word;
static long woken[WORDS];
static char child_stack[1 << 16] __attribute__((aligned(16)));

static void *wait_once(void *index)
{
	unsigned *word = &words[(long)index % WORDS];
	struct futex_waitv both[] = { { 0, (long)&unused_word, PRIVATE_32, 0 },
				      { 0, (long)word, PRIVATE_32, 0 } };

	if ((long)index % 10)
		EQ(syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, 0, NULL), 0);
	else
		EQ(syscall(SYS_futex_waitv, both, 2, 0, NULL, 0), 1);
	return NULL;
}

static long waiters_on(int word)
{
	return (CROWD + WORDS - 1 - word) / WORDS;
}

static void start_crowd(pthread_t *threads)
{
	pthread_attr_t small;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 64 << 10);
	for (long i = 0; i < CROWD; i++)
		EQ(pthread_create(&threads[i], &small, wait_once, (void *)i), 0);
	for (int i = 0; i < WORDS; i++)
		while (syscall(SYS_futex, &words[i], FUTEX_REQUEUE_PRIVATE, 0, CROWD, &words[i]) <
		       waiters_on(i))
			sleep_ms(1);
}

/* From a site that nothing has used before. */
static int wake_all(void *unused __attribute__((unused)))
{
	for (int i = 0; i < WORDS; i++)
		__asm__ volatile("syscall"
				 : "=a"(woken[i])
				 : "0"((long)SYS_futex), "D"(&words[i]), "S"(FUTEX_WAKE_PRIVATE),
				   "d"(CROWD)
				 : "rcx", "r11", "memory");
	return 0;
}

static long wake_by_ring(unsigned *word)
{
	submit(OP_FUTEX_WAKE, word, CROWD);
	return completion();
}

static void check(long way)
{
	static pthread_t crowd[CROWD];

	layout.flags = way == POLLED_RING ? IORING_SETUP_SQPOLL : 0;
	if (way == EARLY_RING)
		open_ring();
	if (way == VFORK_WITH_HANDLER)
		on_signal(SIGUSR1, ignore_signal, 0);
	start_crowd(crowd);
	if (way == POLLED_RING)
		open_ring();
	if (way < POLLED_RING)
		EQ(reap(OK(clone(wake_all, child_stack + sizeof(child_stack),
				 CLONE_VM | SIGCHLD | (way == COMPANION ? 0 : CLONE_VFORK), NULL))),
		   0);
	for (int i = 0; i < WORDS; i++)
		EQ(way < POLLED_RING ? woken[i] : wake_by_ring(&words[i]), waiters_on(i));
	for (int i = 0; i < CROWD; i++)
		join(crowd[i]);
}

int main(void)
{
	int failed = fails_apart("vfork", check, VFORK) |
		     fails_apart("vfork with a handler", check, VFORK_WITH_HANDLER) |
		     fails_apart("companion", check, COMPANION);

	if (!open_ring() || wake_by_ring(&unused_word) < 0) /* before Linux 6.7 */
		return failed;
	OK(munmap(queues, 4096) | munmap(entries, 4096) | close(ring));
	layout = (struct io_uring_params){ 0 };
	return failed | fails_apart("polled ring", check, POLLED_RING) |
	       fails_apart("early ring", check, EARLY_RING);
}
