/* A timer can signal one thread, with overruns counted while that blocks it, or start a thread. */
#include "check.h"
#include <semaphore.h>

static sem_t fired;

static void *owner(void *arg)
{
	int sig = (long)arg % 2 ? SIGRTMIN : SIGPROF;
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = sig };
	sigset_t set = mask(SIG_BLOCK, sig);
	siginfo_t info;
	timer_t timer;

	event.sigev_value.sival_ptr = arg;
	event._sigev_un._tid = gettid();
	OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
	OK(timer_settime(timer, 0, &(struct itimerspec){ { 0, 2000000 }, { 0, 1000000 } }, NULL));
	do {
		sleep_ms(30);
		EQ(sigwaitinfo(&set, &info), sig);
		EQ(info.si_code, SI_TIMER);
		EQ(info.si_value.sival_ptr, arg);
		EQ(timer_getoverrun(timer), info.si_overrun);
	} while (info.si_overrun < 2);
	OK(timer_delete(timer));
	FAILS(timer_getoverrun(timer), EINVAL);
	event._sigev_un._tid = getppid();
	FAILS(timer_create(CLOCK_MONOTONIC, &event, &timer), EINVAL);
	return NULL;
}

static void notified(union sigval value)
{
	EQ(value.sival_int, 7);
	CHECK(gettid(), !=, getpid());
	OK(sem_post(&fired));
}

int main(void)
{
	struct sigevent event = { .sigev_notify = SIGEV_THREAD, .sigev_value.sival_int = 7 };
	timer_t timer;

	event.sigev_notify_function = notified;
	OK(sem_init(&fired, 0, 0));
	OK(timer_create(CLOCK_REALTIME, &event, &timer));
	OK(timer_settime(timer, 0, &(struct itimerspec){ { 0, 3000000 }, { 0, 1000000 } }, NULL));
	for (int i = 0; i < 5; i++)
		OK(sem_wait(&fired));
	OK(timer_delete(timer));
	run_threads(6, owner);
}
