/* A tracer swallows all that the runtime sends the main thread, and leaves. The next signal for
 * that thread runs its handler, though the thread makes no call. */
#include "skip.h"
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>

enum { SIGNALS = 30, SIG33 = 33, PATIENCE_MS = 10000 };

static atomic_int has_arrived;
static int requests[2], answers[2];

static void note(int sig)
{
	has_arrived |= sig == SIGUSR2;
}

static void ask_tracer(void)
{
	put(requests[1], 'r');
	get(answers[0]);
}

static void *send_signals(void *to)
{
	ask_tracer();
	for (int i = 0; i < SIGNALS; i++, sleep_ms(2))
		EQ(pthread_kill((pthread_t)to, SIGUSR1), 0);
	ask_tracer();
	EQ(pthread_kill((pthread_t)to, SIGUSR2), 0);
	for (long end = now_ms() + PATIENCE_MS; !has_arrived; sleep_ms(1))
		CHECK(now_ms(), <, end);
	exit(0);
}

static void run_target(void)
{
	on_signal(SIGUSR1, note, SA_RESTART);
	on_signal(SIGUSR2, note, SA_RESTART);
	start(send_signals, (long)pthread_self());
	OK(prctl(PR_SET_PDEATHSIG,
		 SIGKILL)); /* which keeps it on the kernel thread that is traced */
	put(requests[1], 'r');
	for (;;)
		atomic_signal_fence(memory_order_seq_cst);
}

static void swallow_until_asked(pid_t target)
{
	int status;

	OK(fcntl(requests[0], F_SETFL, O_NONBLOCK));
	for (char request; read(requests[0], &request, 1) != 1; usleep(100)) {
		if (!OK(waitpid(target, &status, WNOHANG)))
			continue;
		int sig = WSTOPSIG(status);

		OK(ptrace(PTRACE_CONT, target, 0, sig == SIGURG || sig == SIG33 ? 0 : sig));
	}
	OK(ptrace(PTRACE_INTERRUPT, target, 0, 0));
	OK(waitpid(target, &status, 0));
	OK(ptrace(PTRACE_DETACH, target, 0, 0));
}

int main(void)
{
	OK(pipe(requests));
	OK(pipe(answers));
	pid_t target = OK(fork());

	if (!target)
		run_target();
	get(requests[0]);
	get(requests[0]);
	need(!ptrace(PTRACE_SEIZE, target, 0, 0), "the right to trace");
	put(answers[1], 'a');
	swallow_until_asked(target);
	put(answers[1], 'a');
	EQ(reap(target), 0);
}
