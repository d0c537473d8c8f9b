/* pthread_kill runs the handler on the target thread. A blocked read then fails with EINTR,
 * or resumes under SA_RESTART; nanosleep, poll and a socket with a timeout never resume. */
#include "check.h"
#include <poll.h>
#include <stdatomic.h>
#include <sys/socket.h>

static int ends[2];
static atomic_int handled;
static __thread int is_target;

static void handler(int sig)
{
	EQ(sig, SIGUSR1);
	EQ(is_target, 1);
	handled++;
}

static void *target(void *arg)
{
	long call = (long)arg;
	struct timespec minute = { 60, 0 }, left = { 0, 0 };
	char c;
	is_target = 1;
	mask(SIG_UNBLOCK, SIGUSR1);
	if (call == 'r')
		FAILS(read(ends[0], &c, 1), EINTR);
	if (call == 'R')
		EQ(get(ends[0]), 'x');
	if (call == 'p')
		FAILS(poll(NULL, 0, -1), EINTR);
	if (call == 'n') {
		FAILS(nanosleep(&minute, &left), EINTR);
		CHECK(left.tv_sec, >, 30);
	}
	return arg;
}

/* Signals keep coming until the thread ends, so it does not matter when it blocks. */
static void pester(int call, int flags)
{
	on_signal(SIGUSR1, handler, flags);
	handled = 0;
	pthread_t t = start(target, call);
	for (int fed = 0; pthread_tryjoin_np(t, NULL) == EBUSY; sleep_ms(2)) {
		pthread_kill(t, SIGUSR1);
		if (call == 'R' && handled >= 5 && !fed++)
			put(ends[1], 'x');
	}
	CHECK(handled, >, 0);
}

int main(void)
{
	mask(SIG_BLOCK, SIGUSR1);
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	pester('r', 0);
	pester('R', SA_RESTART);
	pester('p', SA_RESTART);
	pester('n', SA_RESTART);
	OK(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ 60, 0 },
		      sizeof(struct timeval)));
	pester('r', SA_RESTART);
}
