/* Threads that compute get kernel threads, and give them back once they hand off or idle. An idle
 * process then makes no wake-ups. On kernel threads there is only the last of these to check. */
#include "check.h"
#include <dirent.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/resource.h>

enum { THREADS = 12, PATIENCE_MS = 20000, QUIET_MS = 300 };
enum { COMPUTE, HAND_OFF, COMPUTE_AGAIN, IDLE };
static atomic_int phase;
static sem_t turns[THREADS], done;
static int goodbye[2], questions[2], answers[2];

/* The thread's name goes with it to a kernel thread that it has to itself. */
static int count_leased_in(pid_t process)
{
	char path[400];
	int count = 0;

	snprintf(path, sizeof(path), "/proc/%d/task", process);
	DIR *tasks = opendir(path);

	for (struct dirent *task; (task = readdir(tasks));) {
		char name[16] = "";

		snprintf(path, sizeof(path), "/proc/%d/task/%s/comm", process, task->d_name);
		int fd = open(path, O_RDONLY);

		count += fd >= 0 && read(fd, name, sizeof(name) - 1) > 0 &&
			 !strcmp(name, "changer\n");
		close(fd);
	}
	closedir(tasks);
	return count;
}

/* Only another process sees the kernel threads. */
static void start_observer(void)
{
	OK(pipe(questions));
	OK(pipe(answers));
	if (OK(fork()))
		return;
	close(questions[1]);
	for (char question; read(questions[0], &question, 1) > 0;)
		put(answers[1], (char)count_leased_in(getppid()));
	_exit(0);
}

static int count_leased(void)
{
	put(questions[1], '?');
	return get(answers[0]);
}

static void await_leased(int wanted)
{
	const char *policy = getenv("WEFT_POLICY"), *chaos = getenv("WEFT_CHAOS");
	long limit = now_ms() + PATIENCE_MS;

	if (!policy || strcmp(policy, "auto") != 0 || (chaos && *chaos == '1'))
		return;
	for (int leased; (leased = count_leased()) != wanted; sleep_ms(10))
		if (now_ms() > limit)
			EQ(leased, wanted);
}

static void compute(int until)
{
	while (phase < until)
		continue;
}

static void *change(void *index)
{
	EQ(pthread_setname_np(pthread_self(), "changer"), 0);
	compute(HAND_OFF);
	for (bool goes_on = true; goes_on;) {
		OK(sem_wait(&turns[(long)index]));
		goes_on = phase == HAND_OFF;
		OK(sem_post(&turns[((long)index + 1) % THREADS]));
	}
	compute(IDLE);
	if ((long)index % 2) /* some park, and some wait in a call of their own */
		OK(sem_wait(&done));
	else
		get(goodbye[0]);
	return NULL;
}

static long count_sleeps(void)
{
	struct rusage usage;

	OK(getrusage(RUSAGE_SELF, &usage));
	return usage.ru_nvcsw;
}

/* The one sleep that it makes here wakes the runtime's kernel threads a few times. */
static void await_quiet(void)
{
	enum { FEW = 12 };
	const char *chaos = getenv("WEFT_CHAOS");
	long limit = now_ms() + PATIENCE_MS, sleeps;

	do {
		sleeps = count_sleeps();
		sleep_ms(QUIET_MS);
		sleeps = count_sleeps() - sleeps;
	} while (sleeps > FEW && now_ms() < limit && !(chaos && *chaos == '1'));
	if (!chaos || *chaos != '1')
		CHECK(sleeps, <=, FEW);
}

int main(void)
{
	pthread_t threads[THREADS];

	start_observer();
	OK(pipe(goodbye));
	for (long i = 0; i < THREADS; i++)
		threads[i] = start(change, i);
	await_leased(THREADS);
	phase = HAND_OFF;
	OK(sem_post(&turns[0]));
	await_leased(0);
	phase = COMPUTE_AGAIN;
	await_leased(THREADS);
	phase = IDLE;
	await_leased(0);
	await_quiet();
	for (int i = 0; i < THREADS; i++)
		OK(sem_post(&done)), put(goodbye[1], 'b');
	for (int i = 0; i < THREADS; i++)
		join(threads[i]);
}
