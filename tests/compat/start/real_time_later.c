/* A thread that turns real-time after others were made, and keeps the process's one CPU busy, still
 * gets the process's signals. */
#include "skip.h"
#include <sched.h>
#include <semaphore.h>
#include <sys/time.h>

/* Less than the 950 ms after which the kernel lets other policies have a turn. */
enum { PATIENCE_MS = 500 };

static volatile sig_atomic_t alarmed;
static sem_t turned;

static void note(int signal)
{
	alarmed = signal;
}

static void *check_policy(void *unused)
{
	OK(sem_wait(&turned));
	EQ(sched_getscheduler(0), SCHED_OTHER);
	return unused;
}

int main(void)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	OK(sched_setaffinity(0, sizeof(one), &one));
	on_signal(SIGALRM, note, 0);
	OK(sem_init(&turned, 0, 0));
	pthread_t other = start(check_policy, 0);

	need(!sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 }), "a real-time policy");
	sleep_ms(20);
	OK(setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 20000 }, NULL));
	for (long began = now_ms(); !alarmed && now_ms() - began < PATIENCE_MS;)
		continue;
	EQ(alarmed, SIGALRM);
	OK(sem_post(&turned));
	join(other);
}
