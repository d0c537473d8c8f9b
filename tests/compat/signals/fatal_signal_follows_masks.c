/* A signal ends the process only while it has its default action and some thread accepts it. A
 * mask, a handler or the main thread's sigwait protects the process from the moment it is set. */
#include "skip.h"
#include <stdatomic.h>

enum { ROUNDS = 5, SETTLING_MS = 25 };
static atomic_int handled;
static int gate[2];

static void count(int sig)
{
	handled += sig == SIGTERM;
}

static void *wait_at_gate(void *accepts)
{
	mask(accepts ? SIG_UNBLOCK : SIG_BLOCK, SIGTERM);
	get(gate[0]);
	return NULL;
}

static void *send_later(void *arg)
{
	char path[64], text[512] = "";

	OK(snprintf(path, sizeof path, "/proc/self/task/%d/stat", getpid()));
	while (!strstr(text, ") S ")) {
		int fd = OK(open(path, O_RDONLY));

		sleep_ms(SETTLING_MS);
		OK(read(fd, text, sizeof text - 1));
		OK(close(fd));
	}
	OK(kill(getpid(), SIGTERM));
	return arg;
}

static void check_stays_pending(void)
{
	sigset_t set = mask(SIG_BLOCK, SIGTERM);

	OK(kill(getpid(), SIGTERM));
	EQ(sigtimedwait(&set, NULL, &(struct timespec){ 0, 0 }), SIGTERM);
}

static void check_mask(void)
{
	mask(SIG_UNBLOCK, SIGTERM);
	sleep_ms(SETTLING_MS);
	check_stays_pending();
}

static void check_last_taker_ends(void)
{
	pthread_t taker = start(wait_at_gate, 1);

	sleep_ms(SETTLING_MS);
	put(gate[1], 'g');
	join(taker);
	check_stays_pending();
}

static void check_action(void (*action)(int))
{
	mask(SIG_UNBLOCK, SIGTERM);
	sleep_ms(SETTLING_MS);
	handled = 0;
	on_signal(SIGTERM, action, 0);
	OK(kill(getpid(), SIGTERM));
	EQ(handled, action == count);
	on_signal(SIGTERM, SIG_DFL, 0);
	mask(SIG_BLOCK, SIGTERM);
}

/* Another thread accepts the signal too, but the main thread is asked first. */
static void check_main_awaits(long unused)
{
	sigset_t set = mask(SIG_UNBLOCK, SIGTERM);

	(void)unused;
	start(wait_at_gate, 1);
	mask(SIG_BLOCK, SIGTERM);
	sleep_ms(SETTLING_MS);
	start(send_later, 0);
	EQ(sigwaitinfo(&set, NULL), SIGTERM);
}

int main(void)
{
	OK(pipe(gate));
	EQ(fails_apart("sigwait", check_main_awaits, 0), 0);
	mask(SIG_BLOCK, SIGTERM);
	for (int i = 0; i < ROUNDS; i++) {
		check_last_taker_ends();
		check_mask();
		check_action(count);
		check_action(SIG_IGN);
	}
}
