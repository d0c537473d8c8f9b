/* Blocks in C, and calls back into Go: one time in sixteen from a thread of its own. */
#include <pthread.h>
#include <unistd.h>

long twice(long number);

static void *call_back(void *number)
{
	return (void *)twice((long)number);
}

long work(long number)
{
	pthread_t thread;
	void *result;

	usleep(1000);
	if (number % 16)
		return twice(number);
	if (pthread_create(&thread, NULL, call_back, (void *)number))
		return -1;
	pthread_join(thread, &result);
	return (long)result;
}
