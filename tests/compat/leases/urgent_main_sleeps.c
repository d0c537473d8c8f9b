/* A main thread that others have made real-time does not spin in a call, though it has only one CPU
 * and the runtime waits there for a kernel thread of its own. And a priority that another process
 * lends goes to the kernel thread which runs it. */
#include "process_state.h"
#include "skip.h"
#include <sched.h>
#include <sys/epoll.h>
#include <sys/mman.h>

enum { TRIES = 3, MOST_YIELDS = 30000, SPUN = 2 };
enum means { SET_FROM_OUTSIDE, LENT_BY_THREAD, LENT_BY_PROCESS, MEANS };

static const struct sched_param urgent = { 1 }, above_that = { 2 };
static struct {
	pthread_mutex_t mutex;
	_Atomic int is_running;
} * shared;
static pthread_mutex_t own_mutex;
static long most_cpu_ms;

static void *wait_for_good(void *unused)
{
	for (;;)
		pause();
	return unused;
}

static void *lend(void *mutex)
{
	OK(sched_setscheduler(0, SCHED_FIFO, &urgent));
	EQ(pthread_mutex_lock(mutex), 0);
	return NULL;
}

static void hold(pthread_mutex_t *mutex)
{
	pthread_mutexattr_t kind;

	EQ(pthread_mutexattr_init(&kind), 0);
	EQ(pthread_mutexattr_setprotocol(&kind, PTHREAD_PRIO_INHERIT), 0);
	EQ(pthread_mutexattr_setpshared(&kind, mutex != &own_mutex), 0);
	EQ(pthread_mutex_init(mutex, &kind), 0);
	EQ(pthread_mutex_lock(mutex), 0);
}

static int spins_in_first_wait(enum means means)
{
	struct epoll_event event;

	alarm(30);
	start(wait_for_good, 0);
	if (means != SET_FROM_OUTSIDE)
		hold(means == LENT_BY_THREAD ? &own_mutex : &shared->mutex);
	if (means == LENT_BY_THREAD)
		start(lend, (long)&own_mutex);
	for (shared->is_running = 1; shared->is_running;)
		continue;
	long before = clock_ms(CLOCK_PROCESS_CPUTIME_ID);

	EQ(epoll_wait(OK(epoll_create1(0)), &event, 1, 1), 0);
	long used = clock_ms(CLOCK_PROCESS_CPUTIME_ID) - before;

	if (means == LENT_BY_PROCESS)
		EQ(pthread_mutex_unlock(&shared->mutex), 0);
	return used > most_cpu_ms;
}

static int is_real_time(pid_t pid)
{
	enum { PRIORITY_FIELD = 18 };
	char path[32], text[512] = "";

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	int fd = OK(open(path, O_RDONLY));

	OK(read(fd, text, sizeof(text) - 1));
	OK(close(fd));
	const char *field = strrchr(text, ')');

	for (int number = 2; number < PRIORITY_FIELD; number++)
		field = strchr(field, ' ') + 1;
	return *field == '-';
}

static int child_spins(enum means means)
{
	pid_t lender = 0, child = OK(fork());

	if (!child)
		_exit(spins_in_first_wait(means) ? SPUN : 0);
	while (!shared->is_running)
		sleep_ms(1);
	if (means == SET_FROM_OUTSIDE)
		OK(sched_setscheduler(child, SCHED_FIFO, &urgent));
	if (means == LENT_BY_PROCESS && !(lender = OK(fork())))
		_exit(lend(&shared->mutex) != NULL);
	while (!is_real_time(child))
		sleep_ms(1);
	char state = state_of(child);

	shared->is_running = 0;
	int status = reap(child);

	if (lender) {
		EQ(reap(lender), 0);
		EQ(state, 'R');
	}
	EQ(status & ~SPUN, 0);
	return status == SPUN;
}

/* A measure that holds on an emulator too. */
static long cpu_ms_of_yields(void)
{
	long before = clock_ms(CLOCK_PROCESS_CPUTIME_ID);

	for (int i = 0; i < MOST_YIELDS; i++)
		sched_yield();
	return clock_ms(CLOCK_PROCESS_CPUTIME_ID) - before;
}

int main(void)
{
	int has_no_lease = leases_are_forbidden();
	cpu_set_t one;

	need(!sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK, &above_that),
	     "a real-time policy");
	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	OK(sched_setaffinity(0, sizeof(one), &one));
	most_cpu_ms = cpu_ms_of_yields();
	for (enum means means = has_no_lease ? LENT_BY_PROCESS : 0; means < MEANS; means++) {
		int spun = 0;

		for (int try = 0; try < TRIES; try++) /* a host's pause can count as CPU time */
			spun += child_spins(means);
		EQ(spun < TRIES ? MEANS : means, MEANS);
	}
	OK(sched_setscheduler(0, SCHED_RESET_ON_FORK | SCHED_OTHER, &(struct sched_param){ 0 }));
	start(wait_for_good, 0);
}
