/* Each thread has its own lasting id, name and CPU affinity. Other threads can read and set
 * them, and the thread is listed under /proc/self/task. */
#include "check.h"
#include <sched.h>

enum { THREADS = 12 };
static pthread_barrier_t everyone;
static pthread_t handles[THREADS];
static pid_t ids[THREADS];
static cpu_set_t allowed;

static int cpu_for(long id)
{
	for (int cpu = 0, skip = id % CPU_COUNT(&allowed);; cpu++)
		if (CPU_ISSET(cpu, &allowed) && skip-- == 0)
			return cpu;
}

static void *test(void *arg)
{
	long id = (long)arg, next = (id + 1) % THREADS;
	char name[16] = { 'a' + next }, path[64];
	cpu_set_t set;
	CPU_ZERO(&set);
	CPU_SET(cpu_for(id), &set);
	EQ(pthread_setaffinity_np(pthread_self(), sizeof set, &set), 0);
	handles[id] = pthread_self();
	ids[id] = CHECK(gettid(), !=, getpid());
	pthread_barrier_wait(&everyone);
	EQ(pthread_setname_np(handles[next], name), 0);
	pthread_barrier_wait(&everyone);

	EQ(gettid(), ids[id]);
	for (int i = 0; i < id; i++)
		CHECK(ids[i], !=, ids[id]);
	EQ(pthread_getname_np(pthread_self(), name, sizeof name), 0);
	EQ(name[0], 'a' + id);
	EQ(sched_getcpu(), cpu_for(id));
	OK(sched_getaffinity(ids[next], sizeof set, &set));
	EQ(CPU_COUNT(&set), 1);
	EQ(CPU_ISSET(cpu_for(next), &set), 1);
	snprintf(path, sizeof path, "/proc/self/task/%d/comm", ids[next]);
	EQ(get(OK(open(path, O_RDONLY))), 'a' + next);
	pthread_barrier_wait(&everyone);
	return arg;
}

int main(void)
{
	cpu_set_t after;
	OK(sched_getaffinity(0, sizeof allowed, &allowed));
	pthread_barrier_init(&everyone, NULL, THREADS);
	run_threads(THREADS, test);
	OK(sched_getaffinity(0, sizeof after, &after));
	EQ(CPU_EQUAL(&after, &allowed), 1);
}
