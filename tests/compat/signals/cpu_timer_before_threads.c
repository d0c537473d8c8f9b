/* A timer on the main thread's CPU clock goes on running after the first thread is made. */
#include "cpu_timer.h"

static volatile sig_atomic_t expired;

static void note(int signal)
{
	expired = signal;
}

static void *nothing(void *unused)
{
	return unused;
}

int main(void)
{
	on_signal(SIGUSR1, note, 0);
	set_timer(make_cpu_timer(SIGEV_THREAD_ID, SIGUSR1), 60, 0);
	join(start(nothing, 0));
	while (!expired)
		continue;
}
