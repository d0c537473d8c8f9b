/* The last thread keeps all that it has when it enters a user namespace, and can make threads
 * again. Before that, the process counts its own threads, and the call fails as long as there are
 * two. */
#include "skip.h"
#include <sched.h>
#include <sys/socket.h>

enum { THREADS = 16, ROUNDS = 3 };

static volatile sig_atomic_t handled;
static pthread_barrier_t everyone;
static int pair[2];

static void note(int signal)
{
	handled = signal;
}

static void *waiter(void *arg)
{
	pthread_barrier_wait(&everyone);
	get(pair[0]);
	return arg;
}

static int threads_in_stat(void)
{
	FILE *stat = fopen("/proc/self/stat", "r");
	int count = 0;

	need(stat != NULL, "/proc");
	for (int field = 1; field < 20; field++)
		EQ(fscanf(stat, "%*s"), 0);
	EQ(fscanf(stat, "%d", &count), 1);
	fclose(stat);
	return count;
}

static void use_threads(void)
{
	pthread_t t[THREADS];

	for (int i = 0; i < THREADS; i++)
		t[i] = start(waiter, 0);
	pthread_barrier_wait(&everyone);
	EQ(threads_in_stat(), THREADS + 1);
	FAILS(unshare(CLONE_THREAD), EINVAL);
	for (int i = 0; i < THREADS; i++)
		put(pair[1], 'x');
	for (int i = 0; i < THREADS; i++)
		join(t[i]);
}

/* A thread lingers in the kernel for a moment after it has been joined. */
static void unshare_when_alone(int flags)
{
	for (long began = now_ms(); unshare(flags); sleep_ms(1)) {
		need(errno == EINVAL, "namespaces");
		CHECK(now_ms() - began, <, 2000);
	}
}

static void keeps_state(int flags)
{
	static char stack[64 << 10];
	sigset_t queued = mask(SIG_BLOCK, SIGRTMIN);
	siginfo_t info;
	stack_t now;

	use_threads();
	OK(sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof stack }, NULL));
	on_signal(SIGURG, note, 0);
	mask(SIG_BLOCK, SIGURG);
	EQ(raise(SIGURG), 0);
	for (int i = 0; i < 2; i++)
		EQ(pthread_sigqueue(pthread_self(), SIGRTMIN, (union sigval){ .sival_int = i }), 0);
	handled = 0;

	unshare_when_alone(flags);

	EQ(handled, 0);
	mask(SIG_UNBLOCK, SIGURG);
	EQ(handled, SIGURG);
	for (int i = 0; i < 2; i++) {
		EQ(sigtimedwait(&queued, &info, &(struct timespec){ 0, 0 }), SIGRTMIN);
		EQ(info.si_int, i);
	}
	OK(sigaltstack(NULL, &now));
	EQ(now.ss_sp, stack);
	EQ(threads_in_stat(), 1);
}

static int open_descriptors(void)
{
	int count = 0;

	for (int fd = 0; fd < 8192; fd++)
		count += fcntl(fd, F_GETFD) >= 0;
	return count;
}

int main(void)
{
	pthread_barrier_init(&everyone, NULL, THREADS + 1);
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
	int before = open_descriptors();

	for (int round = 0; round < ROUNDS; round++)
		keeps_state(CLONE_THREAD);
	keeps_state(CLONE_NEWUSER | CLONE_NEWNET);
	EQ(open_descriptors(), before);
	use_threads();
}
