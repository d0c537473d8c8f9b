/* The threaded program that dormancy.py and messages.py start. Its first argument names what it
 * does before its threads. They stay parked at exit, each with the only pointer to a block. */
#include "skip.h"
#include <sched.h>
#include <semaphore.h>
#include <sys/resource.h>
#include <sys/rseq.h>
#include <sys/time.h>

enum { WORKERS = 8, PATIENCE_MS = 500 };

static sem_t arrived, forever;
static volatile sig_atomic_t alarmed;

static void *work(void *unused)
{
	void *volatile block = malloc(1000);

	OK(sem_post(&arrived));
	while (sem_wait(&forever))
		;
	free(block);
	return unused;
}

static void note(int signal)
{
	alarmed = signal;
}

static void turn_real_time(void)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	OK(sched_setaffinity(0, sizeof one, &one));
	need(!sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 }), "a real-time policy");
}

static void spin_until_alarm(void)
{
	on_signal(SIGALRM, note, 0);
	OK(setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 20000 }, NULL));
	for (long began = now_ms(); !alarmed && now_ms() - began < PATIENCE_MS;)
		;
	EQ(alarmed, SIGALRM);
}

static void put_data_at_two(const char *path, int fills_table)
{
	int data = OK(open(path, O_WRONLY));

	OK(dup2(data, 2));
	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 64, 64 }));
	while (fills_table && dup(data) >= 0)
		;
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";

	OK(sem_init(&arrived, 0, 0));
	OK(sem_init(&forever, 0, 0));
	if (!strcmp(mode, "real-time"))
		turn_real_time();
	if (argc > 2)
		put_data_at_two(argv[2], !strcmp(mode, "full-table"));
	for (int i = 0; i < WORKERS; i++) {
		start(work, 0);
		OK(sem_wait(&arrived));
	}
	if (!strcmp(mode, "real-time"))
		spin_until_alarm();
	printf("rseq size %u\n", __rseq_size);
}
