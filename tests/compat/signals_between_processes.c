/* Another process can signal the main thread alone. A signal that a process sends itself arrives
 * before the call returns, and SIGCONT and the stop signals cancel each other. */
#include "check.h"
#include <mqueue.h>

static volatile sig_atomic_t handled_by;
static int gate[2];

static void handler(int sig)
{
	handled_by = sig ? gettid() : 0;
}

static void *bystander(void *arg)
{
	get(gate[0]);
	return arg;
}

static int is_pending(int sig)
{
	sigset_t set;

	OK(sigpending(&set));
	return sigismember(&set, sig);
}

static void notify_self(void)
{
	char name[32];

	snprintf(name, sizeof name, "/case.%d", getpid());
	mqd_t queue = OK(mq_open(name, O_CREAT | O_RDWR, 0600,
				 &(struct mq_attr){ .mq_maxmsg = 1, .mq_msgsize = 1 }));

	OK(mq_unlink(name));
	handled_by = 0;
	OK(mq_notify(queue,
		     &(struct sigevent){ .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR2 }));
	OK(mq_send(queue, "m", 1, 0));
	EQ(handled_by, getpid());
}

int main(void)
{
	const int immediate[] = { SIGUSR2, SIGPIPE, SIGSEGV, SIGURG, SIGPROF };
	pid_t self = getpid();
	siginfo_t info;

	OK(pipe(gate));
	pid_t child = OK(fork());

	if (child == 0) {
		get(gate[0]);
		for (int i = 0; i < 3; i++)
			OK(tgkill(self, self, SIGRTMIN));
		_exit(0);
	}
	pthread_t t = start(bystander, 0); /* would die of the signal */
	sigset_t set = mask(SIG_BLOCK, SIGRTMIN);

	EQ(write(gate[1], "go", 2), 2);
	for (int i = 0; i < 3; i++) {
		EQ(sigwaitinfo(&set, &info), SIGRTMIN);
		EQ(info.si_pid, child);
	}
	EQ(reap(child), 0);
	join(t);
	for (size_t i = 0; i < sizeof immediate / sizeof *immediate; i++) {
		handled_by = 0;
		on_signal(immediate[i], handler, 0);
		OK(kill(self, immediate[i]));
		EQ(handled_by, self);
	}
	notify_self();
	mask(SIG_BLOCK, SIGTSTP);
	mask(SIG_BLOCK, SIGCONT);
	OK(raise(SIGTSTP));
	OK(kill(self, SIGCONT));
	EQ(is_pending(SIGTSTP), 0);
	EQ(is_pending(SIGCONT), 1);
	OK(raise(SIGTSTP));
	EQ(is_pending(SIGCONT), 0);
}
