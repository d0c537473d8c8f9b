/* Process-shared semaphores, mutexes and condition variables wake threads in another process,
 * even one that has the shared page mapped at a different address. */
#include "check.h"
#include <semaphore.h>
#include <sys/mman.h>

enum { ROUNDS = 50 };
static struct shared {
	sem_t ball[2];
	pthread_mutex_t lock;
	pthread_cond_t changed;
	int turns;
} * page;

static void *player(void *arg)
{
	long side = (long)arg;
	for (int i = 0; i < ROUNDS; i++) {
		OK(sem_wait(&page->ball[side]));
		OK(sem_post(&page->ball[!side]));
	}
	for (int i = 0; i < ROUNDS; i++) {
		EQ(pthread_mutex_lock(&page->lock), 0);
		while (page->turns % 2 != side)
			EQ(pthread_cond_wait(&page->changed, &page->lock), 0);
		page->turns++;
		EQ(pthread_cond_signal(&page->changed), 0);
		if (i % 10 == 0)
			sleep_ms(1); /* make the other side wait for the mutex too */
		EQ(pthread_mutex_unlock(&page->lock), 0);
	}
	return NULL;
}

int main(void)
{
	int memory = OK(memfd_create("shared", 0));
	OK(ftruncate(memory, sizeof *page));
	page = mmap(NULL, sizeof *page, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
	pthread_mutexattr_t mutex_attr;
	pthread_mutexattr_init(&mutex_attr);
	pthread_mutexattr_setpshared(&mutex_attr, PTHREAD_PROCESS_SHARED);
	EQ(pthread_mutex_init(&page->lock, &mutex_attr), 0);
	pthread_condattr_t cond_attr;
	pthread_condattr_init(&cond_attr);
	pthread_condattr_setpshared(&cond_attr, PTHREAD_PROCESS_SHARED);
	EQ(pthread_cond_init(&page->changed, &cond_attr), 0);
	OK(sem_init(&page->ball[0], 1, 1));
	OK(sem_init(&page->ball[1], 1, 0));

	pid_t child = OK(fork());
	if (child == 0) {
		page = mmap(NULL, sizeof *page, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
		_exit(join(start(player, 1)));
	}
	join(start(player, 0));
	EQ(reap(child), 0);
	EQ(page->turns, 2 * ROUNDS);
}
