/* A benchmark: the cost of each operation beside a crowd of parked threads, every one of which
 * holds a timer and an entry in the futex table.  Usage: weft run flat THREADS... */
#include <linux/futex.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#include "probe.h"

enum { SAMPLES = 20000, PRIME = 7919, HOUR = 3600 };

static struct member {
	pthread_t thread;
	sem_t turn;
	pid_t id;
} * crowd;
static long size;
static atomic_long joined;
static atomic_bool leaving;
static sem_t answered;

static double now_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static void *take_part(void *unused)
{
	struct member *self = &crowd[atomic_fetch_add(&joined, 1)];
	/* Each deadline is earlier than the last, so that the timer really moves. */
	struct timespec deadline = { time(NULL) + 24L * HOUR, 0 };

	self->thread = pthread_self();
	self->id = gettid();
	while (!atomic_load(&leaving)) {
		OK(sem_post(&answered));
		while (sem_timedwait(&self->turn, &deadline))
			EQ(errno, EINTR);
		deadline.tv_sec--;
	}
	return unused;
}

static void answer(int signal __attribute__((unused)))
{
	sem_post(&answered);
}

static void await_answer(void)
{
	while (sem_wait(&answered))
		EQ(errno, EINTR);
}

static void miss_futex(struct member *m)
{
	EQ(syscall(SYS_futex, &m->id, FUTEX_WAKE_PRIVATE, 1), 0);
}

static void wake_and_rearm(struct member *m)
{
	OK(sem_post(&m->turn));
	await_answer();
}

static void look_up(struct member *m)
{
	OK(tgkill(getpid(), m->id, 0));
}

static void signal_thread(struct member *m)
{
	EQ(pthread_kill(m->thread, SIGUSR1), 0);
	await_answer();
}

static void signal_process(struct member *m __attribute__((unused)))
{
	OK(kill(getpid(), SIGUSR1));
	await_answer();
}

static void create_and_join(struct member *m __attribute__((unused)))
{
	pthread_t thread;

	EQ(start_sized(&thread, SMALL_STACK, PAGE, do_nothing), 0);
	join(thread);
}

static void measure(void (*operation)(struct member *))
{
	double began = now_ns();

	for (long i = 0; i < SAMPLES; i++)
		operation(&crowd[i * PRIME % size]);
	printf(" %10.0f", (now_ns() - began) / SAMPLES);
}

static void measure_crowd(void)
{
	pthread_t thread;

	crowd = calloc(size, sizeof(*crowd));
	atomic_store(&joined, 0);
	atomic_store(&leaving, false);
	for (long i = 0; i < size; i++) {
		OK(sem_init(&crowd[i].turn, 0, 0));
		EQ(start_sized(&thread, SMALL_STACK, PAGE, take_part), 0);
		await_answer();
	}
	mask(SIG_BLOCK, SIGUSR1); /* so that routing must find one of the crowd */
	printf("%10ld", size);
	measure(miss_futex);
	measure(wake_and_rearm);
	measure(look_up);
	measure(signal_thread);
	measure(signal_process);
	measure(create_and_join);
	mask(SIG_UNBLOCK, SIGUSR1);
	atomic_store(&leaving, true);
	double began = now_ns();

	for (long i = 0; i < size; i++) {
		OK(sem_post(&crowd[i].turn));
		join(crowd[i].thread);
	}
	printf(" %10.0f\n", (now_ns() - began) / (double)size);
	fflush(stdout);
	free(crowd);
}

int main(int argc, char **argv)
{
	OK(sem_init(&answered, 0, 0));
	on_signal(SIGUSR1, answer, 0);
	printf("%10s %10s %10s %10s %10s %10s %10s %10s  (ns)\n", "threads", "futex", "wake+timer",
	       "id", "signal", "routing", "create", "exit");
	for (int i = 1; i < argc; i++) {
		size = CHECK(strtol(argv[i], NULL, 10), >, 0);
		measure_crowd();
	}
}
