/* Real-time signals that another process queues for the main thread arrive in order, however it
 * takes them, and while its own threads send it others. */
#include "check.h"
#include <poll.h>
#include <stdatomic.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>

enum { BURSTS = 80, BURST = 20 };
enum manner { BY_WAIT, BY_POLLING, BY_SIGNALFD, BY_SUSPENDING, MANNERS };

static int requests[2];
static atomic_int next, is_done;

static void send_bursts(pid_t to)
{
	siginfo_t info = { .si_code = SI_QUEUE };

	OK(close(requests[1]));
	for (char request; read(requests[0], &request, 1) == 1;) {
		usleep(50);
		for (int i = 0; i < BURST; i++, info.si_int++) {
			OK(syscall(SYS_rt_tgsigqueueinfo, to, to, SIGRTMIN, &info));
			if (info.si_int % 7 == 0)
				sched_yield();
		}
	}
	_exit(0);
}

static void *pester(void *victim)
{
	for (; !is_done; usleep(100))
		EQ(pthread_kill(*(pthread_t *)victim, SIGUSR1), 0);
	return NULL;
}

static void note(int signal, int value)
{
	if (signal == SIGRTMIN)
		EQ(value, next++);
}

static void handle(int signal, siginfo_t *info, void *context __attribute__((unused)))
{
	note(signal, info->si_int);
}

static void take_some(enum manner manner, const sigset_t *set, int fd)
{
	struct signalfd_siginfo records[5];
	siginfo_t info;
	sigset_t none;

	if (manner == BY_SUSPENDING) {
		sigemptyset(&none);
		FAILS(sigsuspend(&none), EINTR);
	} else if (manner == BY_SIGNALFD) {
		if (next % 3 == 0)
			EQ(poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, -1), 1);
		long length = OK(read(fd, records, (next % 5 + 1) * sizeof(*records)));

		for (size_t i = 0; i < length / sizeof(*records); i++) {
			EQ(records[i].ssi_errno, 0);
			note((int)records[i].ssi_signo, records[i].ssi_int);
		}
	} else if (sigtimedwait(set, &info, manner == BY_WAIT ? NULL : &(struct timespec){ 0 }) >
		   0) {
		note(info.si_signo, info.si_int);
	} else {
		EQ(errno, EAGAIN);
		sched_yield();
	}
}

int main(void)
{
	struct sigaction action = { .sa_sigaction = handle, .sa_flags = SA_SIGINFO };
	pthread_t self = pthread_self();
	sigset_t set = mask(SIG_BLOCK, SIGRTMIN);

	OK(pipe(requests));
	pid_t sender = OK(fork());

	if (!sender)
		send_bursts(getppid());
	mask(SIG_BLOCK, SIGUSR1);
	sigaddset(&set, SIGUSR1);
	action.sa_mask = set;
	OK(sigaction(SIGRTMIN, &action, NULL));
	OK(sigaction(SIGUSR1, &action, NULL));
	pthread_t pest = start(pester, (long)&self);
	int fd = OK(signalfd(-1, &set, 0));

	for (enum manner manner = 0; manner < MANNERS; manner++) {
		for (int burst = 0; burst < BURSTS; burst++) {
			const int end = next + BURST;

			for (put(requests[1], 'b'); next < end;)
				take_some(manner, &set, fd);
		}
	}
	for (int burst = 0, turn = 0; burst < 2 * BURSTS; burst++) {
		const int end = next + BURST;

		for (put(requests[1], 'b'); next < end;)
			take_some(turn++ % 2 ? BY_SIGNALFD : BY_WAIT, &set, fd);
	}
	is_done = 1;
	join(pest);
	OK(close(requests[1]));
	EQ(reap(sender), 0);
}
