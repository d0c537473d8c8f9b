/* Every queued real-time signal is handled, though a thread meanwhile makes execve calls that fail,
 * as execvp does for each folder of PATH and a server does when its new binary is not there yet. */
#include "check.h"
#include <stdatomic.h>

enum { SIGNALS = 2000, BURST = 20 };

static atomic_int handled, finished;

static void count(int sig)
{
	handled += sig == SIGRTMIN;
}

static void *try_to_exec(void *unused)
{
	for (; !finished; usleep(50))
		FAILS(execl("/no/such/program", "program", NULL), ENOENT);
	return unused;
}

int main(void)
{
	on_signal(SIGRTMIN, count, SA_RESTART);
	pid_t parent = getpid(), sender = OK(fork());
	if (sender == 0) {
		sleep_ms(50);
		for (int i = 0; i < SIGNALS; i++) {
			OK(sigqueue(parent, SIGRTMIN, (union sigval){ i }));
			if (i % BURST == 0)
				sleep_ms(1);
		}
		_exit(0);
	}
	pthread_t t = start(try_to_exec, 0);
	EQ(reap(sender), 0);
	finished = 1;
	join(t);
	for (long until = now_ms() + 1000; handled < SIGNALS && now_ms() < until;)
		sleep_ms(10);
	EQ(handled, SIGNALS);
}
