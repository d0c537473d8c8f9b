/* Workers that each make one setting, are each refused one, or have each held a shared lock, are
 * no dearer for it. */
#include "virtual.h"
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

enum { MANY_VALUES = 19 };

static int first_nice;
static cpu_set_t one_cpu;
static pthread_mutex_t *shared;

static int nice_of(pid_t thread)
{
	return getpriority(PRIO_PROCESS, thread);
}

static void be_nicer(long index)
{
	OK(setpriority(PRIO_PROCESS, gettid(), first_nice + 1 + (int)index % 2));
}

static void check_nicer(long index)
{
	EQ(nice_of(0), first_nice + 1 + index % 2);
	EQ(nice_of(getpid()), first_nice);
}

/* More kinds of thread than there can be classes. */
static void take_one_of_many(long index)
{
	OK(setpriority(PRIO_PROCESS, gettid(), 1 + (int)index % MANY_VALUES));
}

static void check_one_of_many(long index)
{
	EQ(nice_of(0), 1 + index % MANY_VALUES);
}

static void check_pinned(long index)
{
	cpu_set_t set;

	OK(sched_getaffinity(0, sizeof set, &set));
	EQ(CPU_EQUAL(&set, &one_cpu) && index >= 0, 1);
	EQ(CPU_ISSET(OK(sched_getcpu()), &one_cpu), 1);
}

static void be_refused(long index)
{
	if (index % 3 == 0)
		FAILS(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ -1 }), EINVAL);
	else if (index % 3 == 1)
		FAILS(setns(-1, CLONE_NEWNET), EBADF);
	else
		OK(prctl(PR_SET_KEEPCAPS, 0, 0, 0, 0));
}

static void use_shared_lock(long index)
{
	for (long i = 0; i <= index % 3; i++) {
		EQ(pthread_mutex_lock(shared), 0);
		EQ(pthread_mutex_trylock(shared), EBUSY);
		sched_yield();
		EQ(pthread_mutex_unlock(shared), 0);
	}
}

static void make_shared_lock(void)
{
	pthread_mutexattr_t attributes;

	shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	EQ(pthread_mutexattr_init(&attributes), 0);
	EQ(pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED), 0);
	EQ(pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST), 0);
	EQ(pthread_mutex_init(shared, &attributes), 0);
}

int main(void)
{
	first_nice = nice_of(0);
	need(first_nice <= 1, "room for nice values");
	make_shared_lock();
	crowd_stays_virtual(use_shared_lock, use_shared_lock);
	crowd_stays_virtual(be_refused, NULL);
	crowd_stays_virtual(be_nicer, check_nicer);

	one_cpu = present_cpu();
	crowd_gather(NULL);
	for (int i = 0; i < CROWD; i++)
		EQ(pthread_setaffinity_np(crowd.threads[i], sizeof one_cpu, &one_cpu), 0);
	expect_kernel_threads_below(FEW);
	crowd_release(check_pinned);

	crowd_gather(take_one_of_many);
	crowd_release(check_one_of_many);
}
