/* No thread of a new program is taken for the one that held a shared lock before execve. */
#include "check.h"
#include <sys/mman.h>

enum { MEMORY = 100, THREADS = 20 };
static struct shared {
	pthread_mutex_t recursive;
	pthread_rwlock_t rwlock;
} * page;

static void *leave_locked(void *unused)
{
	EQ(pthread_mutex_lock(&page->recursive), 0);
	EQ(pthread_rwlock_wrlock(&page->rwlock), 0);
	return unused;
}

static void *find_busy(void *unused)
{
	EQ(pthread_mutex_trylock(&page->recursive), EBUSY);
	EQ(pthread_rwlock_timedrdlock(&page->rwlock, &(struct timespec){ 1, 0 }), ETIMEDOUT);
	return unused;
}

int main(int argc, char **argv)
{
	pthread_mutexattr_t attr;
	pthread_rwlockattr_t shared;

	if (argc == 1)
		OK(ftruncate(OK(dup2(memfd_create("locks", 0), MEMORY)), sizeof *page));
	page = mmap(NULL, sizeof *page, PROT_READ | PROT_WRITE, MAP_SHARED, MEMORY, 0);
	if (argc > 1) {
		run_threads(THREADS, find_busy);
		return 0;
	}
	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_settype(&attr, PTHREAD_MUTEX_RECURSIVE);
	EQ(pthread_mutex_init(&page->recursive, &attr), 0);
	pthread_rwlockattr_init(&shared);
	pthread_rwlockattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	EQ(pthread_rwlock_init(&page->rwlock, &shared), 0);
	join(start(leave_locked, 0));
	OK(execl(argv[0], argv[0], "again", NULL));
}
