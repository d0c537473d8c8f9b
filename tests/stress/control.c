/* control.c - scenarios of signals, cancellation and fork. */
#include <poll.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "stress.h"

enum { SIGNALS_SENT = 100, VICTIMS = 6 };

struct receiver {
	struct random random;
	_Atomic int received;
	sem_t ready;
};

static __thread struct receiver *receiver;

static void count_in_order(int signal, siginfo_t *info, void *context __attribute__((unused)))
{
	REQUIRE(signal == SIGRTMIN && info->si_value.sival_int == receiver->received++);
}

/* Takes its signals by handler, by sigsuspend and by sigtimedwait, in any mix. */
static void *receive_signals(void *argument)
{
	sigset_t one, open;
	siginfo_t info;

	receiver = argument;
	sigemptyset(&one);
	sigaddset(&one, SIGRTMIN);
	pthread_sigmask(SIG_BLOCK, &one, &open);
	sem_post(&receiver->ready);
	while (receiver->received < SIGNALS_SENT) {
		int way = random_below(&receiver->random, 3);

		if (way == 0)
			REQUIRE(sigsuspend(&open) < 0 && errno == EINTR);
		if (way == 1 && sigwaitinfo(&one, &info) > 0)
			count_in_order(info.si_signo, &info, NULL);
		if (way == 2) {
			pthread_sigmask(SIG_UNBLOCK, &one, NULL);
			dawdle(&receiver->random);
			pthread_sigmask(SIG_BLOCK, &one, NULL);
		}
	}
	return NULL;
}

void scenario_signals(struct random *random)
{
	const struct sigaction action = { .sa_sigaction = count_in_order, .sa_flags = SA_SIGINFO };
	struct receiver target = { .random = random_split(random) };

	sigaction(SIGRTMIN, &action, NULL);
	sem_init(&target.ready, 0, 0);

	pthread_t thread = start(receive_signals, &target);

	REQUIRE(!sem_wait(&target.ready));
	for (int i = 0; i < SIGNALS_SENT; i++) {
		REQUIRE(!pthread_sigqueue(thread, SIGRTMIN, (union sigval){ .sival_int = i }));
		dawdle(random);
	}
	join(thread);
	REQUIRE(target.received == SIGNALS_SENT);
}

struct victims {
	int silent_pipe[2];
	sem_t never;
	_Atomic int arrivals, cleaned;
};

static void note_cleanup(void *victims)
{
	((struct victims *)victims)->cleaned++;
}

static void *block_for_good(void *argument)
{
	struct victims *v = argument;
	volatile int way = v->arrivals++ % VICTIMS;
	char byte;

	pthread_cleanup_push(note_cleanup, v);
	if (way == 0)
		REQUIRE(read(v->silent_pipe[0], &byte, 1) < 0);
	if (way == 1)
		poll(&(struct pollfd){ v->silent_pipe[0], POLLIN, 0 }, 1, -1);
	if (way == 2)
		sleep(1000);
	if (way == 3)
		sem_wait(&v->never);
	if (way == 4)
		pause();
	for (int i = 0; way == 5; i++)
		usleep(i % 2);
	pthread_cleanup_pop(0);
	return NULL;
}

void scenario_cancel(struct random *random)
{
	struct victims v = { 0 };
	pthread_t threads[VICTIMS];

	WITH_ROOM(pipe(v.silent_pipe));
	REQUIRE(!sem_init(&v.never, 0, 0));
	for (int i = 0; i < VICTIMS; i++)
		threads[i] = start(block_for_good, &v);
	for (int i = 0; i < VICTIMS; i++) {
		dawdle(random);
		REQUIRE(!pthread_cancel(threads[i]));
	}
	for (int i = 0; i < VICTIMS; i++)
		REQUIRE(join(threads[i]) == PTHREAD_CANCELED);
	REQUIRE(v.cleaned == VICTIMS && !close(v.silent_pipe[0]) && !close(v.silent_pipe[1]));
}

static void *echo(void *value)
{
	return value;
}

void scenario_fork(struct random *random)
{
	long code = random_below(random, 100);
	bool threaded = random_below(random, 2);
	pid_t child = fork();
	int status;

	REQUIRE(child >= 0);
	if (!child)
		_exit((int)(threaded ? (long)join(start(echo, (void *)code)) : code));
	REQUIRE(waitpid(child, &status, 0) == child);
	REQUIRE(WIFEXITED(status) && WEXITSTATUS(status) == code);
}
