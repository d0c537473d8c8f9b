/* Each thread has its own alternate signal stack. Overflowing the thread's stack faults just
 * below its reported bounds, and the handler runs on that thread's alternate stack. */
#include "check.h"
#include <setjmp.h>

enum { THREADS = 6, ALT_SIZE = 65536 };
static pthread_barrier_t everyone;
static __thread sigjmp_buf recover;
static __thread char *alt, *stack_low;
static volatile int forever = 1;

static void handler(int sig, siginfo_t *info, void *context)
{
	stack_t now;
	CHECK((char *)context - alt, >, 0);
	CHECK((char *)context - alt, <, ALT_SIZE);
	CHECK(labs(stack_low - (char *)info->si_addr), <=, 8192);
	OK(sigaltstack(NULL, &now));
	EQ(now.ss_flags, SS_ONSTACK);
	sleep_ms(1);
	siglongjmp(recover, sig);
}

static __attribute__((noinline)) int recurse(volatile char *caller)
{
	volatile char frame[256];
	frame[0] = *caller;
	return forever ? recurse(frame) + frame[0] : 0;
}

static void *overflow(void *arg)
{
	stack_t old, own = { .ss_sp = alt = malloc(ALT_SIZE), .ss_size = ALT_SIZE };
	pthread_attr_t attr;
	size_t size;
	EQ(pthread_getattr_np(pthread_self(), &attr), 0);
	EQ(pthread_attr_getstack(&attr, (void **)&stack_low, &size), 0);
	OK(sigaltstack(&own, &old));
	EQ(old.ss_flags, SS_DISABLE);
	pthread_barrier_wait(&everyone);
	for (volatile int round = 0; round < 2; round++)
		if (sigsetjmp(recover, 1) == 0)
			EQ(recurse(&(char){ 0 }), -1);
	OK(sigaltstack(NULL, &old));
	EQ(old.ss_sp, alt);
	EQ(old.ss_flags, 0);
	return arg;
}

int main(void)
{
	OK(sigaction(
		SIGSEGV,
		&(struct sigaction){ .sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_ONSTACK },
		NULL));
	pthread_barrier_init(&everyone, NULL, THREADS);
	run_threads(THREADS, overflow);
}
