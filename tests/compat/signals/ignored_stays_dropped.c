/* A signal that is sent while it is ignored is gone, whatever the program does next, unless it was
 * blocked. */
#include "check.h"
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum { ROUNDS = 100, SPINS = 100000 };
static atomic_int *request, handled;
static pthread_barrier_t created;

static void note(int sig __attribute__((unused)))
{
	handled++;
}

static void send_from_inside(int sig)
{
	OK(kill(getpid(), sig));
}

/* Shared memory tells of the sending without a call. */
static void send_from_outside(int sig)
{
	*request = sig;
	for (int i = 0; *request; i++)
		if (i > SPINS)
			sched_yield();
}

static __attribute__((noreturn)) void serve(pid_t parent)
{
	while (*request >= 0 && getppid() == parent) {
		if (*request > 0) {
			OK(kill(parent, *request));
			*request = 0;
		}
		sched_yield();
	}
	_exit(0);
}

static int is_pending(int sig)
{
	sigset_t set;

	OK(sigpending(&set));
	return sigismember(&set, sig);
}

static void try_each_change(int sig, void (*ignore)(int), void (*send)(int))
{
	on_signal(sig, ignore, 0);
	send(sig);
	on_signal(sig, note, 0);
	mask(SIG_BLOCK, sig);
	mask(SIG_UNBLOCK, sig);
	EQ(handled, 0);

	on_signal(sig, ignore, 0);
	send(sig);
	on_signal(sig, SIG_DFL, 0);

	on_signal(sig, ignore, 0);
	send(sig);
	sigset_t set = mask(SIG_BLOCK, sig);

	EQ(is_pending(sig), 0);
	if (gettid() != getpid()) { /* it is the main thread's mask that counts */
		send(sig);
		EQ(is_pending(sig), 0);
		send(sig);
		FAILS(sigtimedwait(&set, NULL, &(struct timespec){ 0, 0 }), EAGAIN);
	}
	mask(SIG_UNBLOCK, sig);
}

static void try_all(void)
{
	for (int i = 0; i < ROUNDS; i++) {
		void (*send)(int) = i % 2 ? send_from_outside : send_from_inside;

		try_each_change(SIGUSR1, SIG_IGN, send);
		try_each_change(SIGRTMIN, SIG_IGN, send);
		try_each_change(SIGCHLD, SIG_DFL, send);
	}
}

static void *try_on_thread(void *own_priority)
{
	pthread_barrier_wait(&created); /* pthread_create blocks every signal for a moment */
	if (own_priority)
		OK(setpriority(PRIO_PROCESS, gettid(), getpriority(PRIO_PROCESS, 0) + 1));
	try_all();
	return NULL;
}

int main(void)
{
	request = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t parent = getpid(), child = OK(fork());

	if (child == 0)
		serve(parent);
	EQ(pthread_barrier_init(&created, NULL, 2), 0);
	for (int own_priority = 0; own_priority < 2; own_priority++) {
		pthread_t t = start(try_on_thread, own_priority);

		pthread_barrier_wait(&created);
		join(t);
	}
	try_all();
	*request = -1;
	EQ(reap(child), 0);

	on_signal(SIGUSR1, SIG_IGN, 0);
	mask(SIG_BLOCK, SIGUSR1);
	send_from_inside(SIGUSR1);
	on_signal(SIGUSR1, note, 0);
	EQ(is_pending(SIGUSR1), 1);
	mask(SIG_UNBLOCK, SIGUSR1);
	EQ(handled, 1);
}
