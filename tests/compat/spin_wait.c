/* Threads that spin without any system call, on an atomic or in pthread_spin_lock, do not
 * starve the thread they wait for, even when they outnumber the CPUs. */
#include "check.h"
#include <stdatomic.h>

static int spinners, counter;
static atomic_int arrived, go, at_lock;
static pthread_spinlock_t lock;

static void *spinner(void *arg)
{
	arrived++;
	while (!go) {
	}
	at_lock++;
	pthread_spin_lock(&lock);
	counter++;
	pthread_spin_unlock(&lock);
	return arg;
}

static void *sleeper(void *arg)
{
	pthread_spin_lock(&lock);
	while (arrived < spinners)
		sleep_ms(1);
	go = 1;
	while (at_lock < spinners)
		sleep_ms(1);
	sleep_ms(5);
	EQ(counter, 0);
	pthread_spin_unlock(&lock);
	return arg;
}

int main(void)
{
	spinners = 2 * cpus() + 2;
	pthread_spin_init(&lock, PTHREAD_PROCESS_PRIVATE);
	pthread_t t = start(sleeper, 0);
	run_threads(spinners, spinner);
	join(t);
	EQ(counter, spinners);
}
