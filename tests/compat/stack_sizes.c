/* A thread can use nearly all of its stack and block at the deepest point, be the stack the
 * default (usually 8 MiB), the smallest allowed, or memory supplied by the program. */
#include "check.h"
#include <limits.h>

enum { SPARE = 2048, SUPPLIED = 1 << 18 };
static _Alignas(4096) char supplied[SUPPLIED];

static __attribute__((noinline)) long descend(char *floor)
{
	volatile char frame[200];
	frame[0] = frame[199] = 1;
	if ((char *)__builtin_frame_address(0) < floor + SPARE)
		return usleep(2000) + frame[0];
	long depth = descend(floor);
	return depth + frame[0] * frame[199];
}

static void *fill_stack(void *wanted)
{
	pthread_attr_t attr;
	void *low;
	size_t size;
	EQ(pthread_getattr_np(pthread_self(), &attr), 0);
	EQ(pthread_attr_getstack(&attr, &low, &size), 0);
	CHECK(size, >=, wanted);
	CHECK((size_t)((char *)&size - (char *)low) / size, ==, 0); /* we run inside those bounds */
	CHECK(descend(low), >, ((long)wanted - 8192) / 512);
	return low;
}

static long run_with(pthread_attr_t *attr)
{
	pthread_t t;
	size_t size;
	EQ(pthread_attr_getstacksize(attr, &size), 0);
	EQ(pthread_create(&t, attr, fill_stack, (void *)size), 0);
	return join(t);
}

int main(void)
{
	pthread_attr_t attr;
	usleep(1); /* bind the symbol now: lazy binding needs more stack than is spared */
	pthread_attr_init(&attr);
	run_with(&attr);
	EQ(pthread_attr_setstacksize(&attr, PTHREAD_STACK_MIN), 0);
	run_with(&attr);
	EQ(pthread_attr_setstack(&attr, supplied, SUPPLIED), 0);
	EQ(run_with(&attr), supplied);
}
