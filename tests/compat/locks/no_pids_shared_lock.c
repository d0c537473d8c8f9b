/* A priority-inheriting mutex in shared memory still excludes, and execve still works, when the
 * user may start no more processes. Neither needs one, and a service at TasksMax goes on with both.
 */
#include "check.h"
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum { NOBODY = 65534 };

static pthread_mutex_t *mutex;
static atomic_int inside;
static sem_t go;

static void *take_turn(void *unused)
{
	OK(sem_wait(&go));
	EQ(pthread_mutex_lock(mutex), 0);
	EQ(++inside, 1);
	sleep_ms(100);
	inside--;
	EQ(pthread_mutex_unlock(mutex), 0);
	return unused;
}

static void *replace_program(void *unused)
{
	OK(sem_wait(&go));
	OK(execl("/bin/true", "true", NULL));
	return unused;
}

static int at_limit(void *(*work)(void *), int threads)
{
	pthread_t t[2];
	pid_t child = OK(fork());
	if (child)
		return reap(child);
	if (getuid() == 0)
		OK(setuid(NOBODY)); /* root is above the limit */
	unsetenv("LD_PRELOAD");
	for (int i = 0; i < threads; i++)
		t[i] = start(work, 0);
	OK(setrlimit(RLIMIT_NPROC, &(struct rlimit){ 0, 0 }));
	for (int i = 0; i < threads; i++)
		OK(sem_post(&go));
	for (int i = 0; i < threads; i++)
		join(t[i]);
	_exit(0);
}

int main(void)
{
	pthread_mutexattr_t kind;
	mutex = mmap(NULL, sizeof *mutex, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
	pthread_mutexattr_init(&kind);
	EQ(pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED), 0);
	EQ(pthread_mutexattr_setprotocol(&kind, PTHREAD_PRIO_INHERIT), 0);
	EQ(pthread_mutex_init(mutex, &kind), 0);
	OK(sem_init(&go, 0, 0));
	int locking = at_limit(take_turn, 2), replacing = at_limit(replace_program, 1);
	EQ(locking, 0);
	EQ(replacing, 0);
}
