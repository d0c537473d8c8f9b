/* Floating-point modes, the TLS of a library loaded later and the program's own coroutines all stay
 * with their thread while it blocks, and a thread's destructors may block. */
#include "check.h"
#include <dlfcn.h>
#include <fenv.h>
#include <ucontext.h>

enum { THREADS = 8, TURNS = 5, STACK = 65536 };
static const int modes[] = { FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO };
static __thread ucontext_t caller, coroutine;
static __thread long id;
static pthread_barrier_t loaded;
static long *(*late_variable)(void);
static pthread_key_t key;
static int farewell[2];

static void in_coroutine(void)
{
	for (;;) {
		sleep_ms(1);
		EQ(*late_variable(), id);
		OK(swapcontext(&coroutine, &caller));
	}
}

static void say_farewell(void *stack)
{
	sleep_ms(2);
	EQ(fegetround(), modes[id % 4]);
	put(farewell[1], 'f');
	free(stack);
}

static void *heir(void *mode)
{
	EQ(fegetround(), mode);
	return NULL;
}

static void *test(void *arg)
{
	id = (long)arg;
	EQ(fesetround(modes[id % 4]), 0);
	if (id % 2)
		EQ(feraiseexcept(FE_OVERFLOW), 0);
	pthread_barrier_wait(&loaded);
	*late_variable() = id;
	OK(getcontext(&coroutine));
	coroutine.uc_stack = (stack_t){ .ss_sp = malloc(STACK), .ss_size = STACK };
	EQ(pthread_setspecific(key, coroutine.uc_stack.ss_sp), 0);
	makecontext(&coroutine, in_coroutine, 0);
	for (volatile int turn = 0; turn < TURNS; turn++) {
		OK(swapcontext(&caller, &coroutine));
		sleep_ms(1);
		EQ(fegetround(), modes[id % 4]);
		EQ(fetestexcept(FE_OVERFLOW) != 0, id % 2);
	}
	return (void *)join(start(heir, modes[id % 4]));
}

int main(void)
{
	pthread_t threads[THREADS];

	OK(pipe2(farewell, O_NONBLOCK));
	EQ(pthread_key_create(&key, say_farewell), 0);
	pthread_barrier_init(&loaded, NULL, THREADS + 1);
	for (int i = 0; i < THREADS; i++)
		threads[i] = start(test, i);
	late_variable = dlsym(dlopen(getenv("LATE_LIBRARY"), RTLD_NOW), "late_variable");
	CHECK(late_variable, !=, NULL);
	pthread_barrier_wait(&loaded);
	for (int i = 0; i < THREADS; i++) {
		join(threads[i]);
		get(farewell[0]);
	}
}
