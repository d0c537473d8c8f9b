/* A signal wakes the main thread that waits for it before kill returns. So once the sender sees
 * that thread asleep again, the signal has been taken. */
#include "../leases/process_state.h"
#include <sched.h>
#include <sys/mman.h>

enum { CHILDREN = 40, WAYS = 3 };
enum { SHORTEST_LEASE_MS = 1000 };

static _Atomic int *taken;

static void take(int signal __attribute__((unused)))
{
	++*taken;
}

static void *wait_for_good(void *unused)
{
	for (;;)
		pause();
	return unused;
}

static void wait_in_each_way(void)
{
	sigset_t set = mask(SIG_BLOCK, SIGUSR1), none;
	siginfo_t info;

	on_signal(SIGUSR1, take, 0);
	sigemptyset(&none);
	start(wait_for_good, 0);
	EQ(sigwaitinfo(&set, &info), SIGUSR1);
	EQ(info.si_pid, getppid());
	take(SIGUSR1);
	FAILS(sigsuspend(&none), EINTR);
	EQ(is_blocked(SIGUSR1), 1);
	mask(SIG_UNBLOCK, SIGUSR1);
	FAILS(pause(), EINTR);
	wait_for_good(NULL);
}

static void await_sleep(pid_t child)
{
	for (char state; (state = state_of(child)) != 'S'; sched_yield())
		CHECK(state, !=, 'Z');
}

static void signal_a_child(void)
{
	const long began = now_ms();
	pid_t child = OK(fork());

	if (!child)
		wait_in_each_way();
	await_sleep(child);
	for (int sent = 1; sent <= WAYS; sent++) {
		OK(kill(child, SIGUSR1));
		await_sleep(child);
		int seen = *taken;

		if (now_ms() - began >= SHORTEST_LEASE_MS)
			break;
		EQ(seen, sent);
	}
	OK(kill(child, SIGKILL));
	EQ(reap(child), -SIGKILL);
}

int main(void)
{
	taken = mmap(NULL, sizeof *taken, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
	for (int i = 0; i < CHILDREN; i++, *taken = 0)
		signal_a_child();
	start(wait_for_good, 0); /* the killed children report no statistics */
}
