/* While a thread waits with a shared robust mutex, the functions that name it still mean it. So
 * does its clock afterwards. */
#include "check.h"
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>

enum { BUSY_MS = 30 };
static struct shared {
	pthread_mutex_t lock;
	pthread_cond_t changed;
} * page;
static pthread_barrier_t afterwards;
static clockid_t waiters_clock;
static atomic_int waits, done, waiter_id, handled_by;

static void note(int sig __attribute__((unused)))
{
	handled_by = gettid();
}

static void *waiter(void *unused)
{
	char name[16];

	waiter_id = gettid();
	while (clock_ms(CLOCK_THREAD_CPUTIME_ID) < BUSY_MS)
		continue;
	EQ(pthread_mutex_lock(&page->lock), 0);
	for (waits = 1; !done;)
		EQ(pthread_cond_wait(&page->changed, &page->lock), 0);
	EQ(pthread_mutex_unlock(&page->lock), 0);
	OK(prctl(PR_GET_NAME, name));
	EQ(strcmp(name, "renamed"), 0);
	pthread_barrier_wait(&afterwards);
	pthread_barrier_wait(&afterwards);
	return unused;
}

static void name_it(pthread_t t)
{
	cpu_set_t cpus;
	char name[16];

	EQ(pthread_setname_np(t, "renamed"), 0);
	EQ(pthread_getname_np(t, name, sizeof name), 0);
	EQ(strcmp(name, "renamed"), 0);
	EQ(pthread_getcpuclockid(t, &waiters_clock), 0);
	CHECK(clock_ms(waiters_clock), >=, BUSY_MS);
	EQ(pthread_getaffinity_np(t, sizeof cpus, &cpus), 0);
	EQ(pthread_tryjoin_np(t, NULL), EBUSY);
	for (int queued = 0; queued < 2; queued++) {
		handled_by = 0;
		EQ(queued ? pthread_sigqueue(t, SIGUSR1, (union sigval){ 0 }) :
			    pthread_kill(t, SIGUSR1),
		   0);
		while (!handled_by)
			sleep_ms(1);
		EQ(handled_by, waiter_id);
	}
	OK(setgid(getgid()));
}

int main(void)
{
	pthread_mutexattr_t attr;

	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
	page = mmap(NULL, sizeof *page, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	EQ(pthread_mutex_init(&page->lock, &attr), 0);
	on_signal(SIGUSR1, note, 0);
	EQ(pthread_barrier_init(&afterwards, NULL, 2), 0);
	pthread_t t = start(waiter, 0);

	while (!waits)
		sleep_ms(1);
	EQ(pthread_mutex_lock(&page->lock), 0);
	name_it(t);
	done = 1;
	EQ(pthread_cond_signal(&page->changed), 0);
	EQ(pthread_mutex_unlock(&page->lock), 0);
	pthread_barrier_wait(&afterwards);
	sleep_ms(50);
	CHECK(clock_ms(waiters_clock), >=, BUSY_MS);
	pthread_barrier_wait(&afterwards);
	join(t);
}
