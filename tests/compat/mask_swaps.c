/* Every call that waits under another mask runs the handler under that mask, fails with EINTR and
 * restores the old mask, whether the signal came before the call or during it. */
#include "check.h"
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/syscall.h>

enum { SUSPEND, PPOLL, PSELECT, EPOLL, EPOLL2, AIO, RING, CALLS, MASK_BYTES = 8 };
static volatile sig_atomic_t handled;
static aio_context_t aio;
static int epoll, ring, ready[2];

static void handler(int sig)
{
	handled += sig == SIGUSR1 && !is_blocked(SIGUSR2);
}

static long wait_under(long call, const sigset_t *set)
{
	struct epoll_event event;
	struct io_event completion;
	const long pack[] = { (long)set, MASK_BYTES };

	switch (call) {
	case PPOLL:
		return ppoll(NULL, 0, NULL, set);
	case PSELECT:
		return pselect(0, NULL, NULL, NULL, NULL, set);
	case EPOLL:
		return epoll_pwait(epoll, &event, 1, -1, set);
	case EPOLL2:
		return epoll_pwait2(epoll, &event, 1, NULL, set);
	case AIO:
		return syscall(SYS_io_pgetevents, aio, 1, 1, &completion, NULL, pack);
	case RING:
		return syscall(SYS_io_uring_enter, ring, 0, 1, IORING_ENTER_GETEVENTS, set,
			       (long)MASK_BYTES);
	default:
		return sigsuspend(set);
	}
}

static void *waiter(void *call)
{
	sigset_t none;

	sigemptyset(&none);
	handled = 0;
	OK(raise(SIGUSR1));
	for (int round = 1; round <= 2; round++) {
		FAILS(wait_under((long)call, &none), EINTR);
		EQ(handled, round);
		EQ(is_blocked(SIGUSR1) && is_blocked(SIGUSR2), 1);
		put(ready[1], 'r');
	}
	return NULL;
}

int main(void)
{
	on_signal(SIGUSR1, handler, SA_RESTART);
	mask(SIG_BLOCK, SIGUSR1);
	mask(SIG_BLOCK, SIGUSR2);
	OK(pipe(ready));
	epoll = OK(epoll_create1(0));
	ring = (int)syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){ 0 });
	syscall(SYS_io_setup, 1, &aio);
	for (long call = 0; call < CALLS; call++) {
		if ((call == AIO && !aio) ||
		    (call == RING && ring < 0)) /* containers forbid them */
			continue;
		pthread_t t = start(waiter, call);

		get(ready[0]);
		sleep_ms(5);
		EQ(pthread_kill(t, SIGUSR1), 0);
		get(ready[0]);
		join(t);
	}
}
