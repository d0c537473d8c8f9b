/* A SIGURG that the kernel sends to one thread arrives, however many other signals that thread gets
 * meanwhile: another process's tgkill for the main thread, and a file's signal for its owner.
 * So does one that the process sends itself through a thread's pidfd. */
#include "check.h"
#include <stdatomic.h>
#include <sys/syscall.h>

enum { ROUNDS = 300, PATIENCE_MS = 10000 };
static atomic_int is_done, arrived;
static int requests[2], input[2];

static void note(int sig)
{
	arrived += sig == SIGURG;
}

static void *pester(void *victim)
{
	while (!is_done) {
		EQ(pthread_kill(*(pthread_t *)victim, SIGUSR1), 0);
		sched_yield();
	}
	return NULL;
}

static void serve_requests(pid_t parent)
{
	OK(close(requests[1]));
	for (char request; read(requests[0], &request, 1) == 1;)
		if (request == 't')
			OK(tgkill(parent, parent, SIGURG));
		else
			put(input[1], 'x');
	_exit(0);
}

static void await_arrival(int round)
{
	for (long end = now_ms() + PATIENCE_MS; arrived == round; usleep(100))
		CHECK(now_ms(), <, end);
}

static void ask_and_await(char request)
{
	pthread_t self = pthread_self(), pest;

	is_done = arrived = 0;
	pest = start(pester, (long)&self);
	for (int round = 0; round < ROUNDS; round++) {
		put(requests[1], request);
		await_arrival(round);
		if (request == 'w')
			get(input[0]);
	}
	is_done = 1;
	join(pest);
	EQ(arrived, ROUNDS);
}

static void *own_file(void *unused)
{
	OK(fcntl(input[0], F_SETOWN_EX, &(struct f_owner_ex){ F_OWNER_TID, gettid() }));
	OK(fcntl(input[0], F_SETSIG, SIGURG));
	OK(fcntl(input[0], F_SETFL, O_ASYNC));
	ask_and_await('w');
	OK(fcntl(input[0], F_SETFL, 0));
	return unused;
}

static void *spin(void *id)
{
	for (*(atomic_int *)id = gettid(); !is_done;)
		continue;
	return NULL;
}

static void send_by_pidfd(void)
{
	enum { OF_THREAD = O_EXCL, FEW_ROUNDS = 30 };
	atomic_int id = is_done = arrived = 0;
	pthread_t spinner = start(spin, (long)&id);

	while (!id)
		sleep_ms(30);
	long fd = syscall(SYS_pidfd_open, id, OF_THREAD);

	if (fd < 0) /* before Linux 6.9 */
		EQ(errno, EINVAL);
	for (int round = 0; fd >= 0 && round < FEW_ROUNDS; round++) {
		EQ(pthread_kill(spinner, SIGUSR1), 0);
		OK(syscall(SYS_pidfd_send_signal, fd, SIGURG, NULL, 0));
		await_arrival(round);
	}
	is_done = 1;
	join(spinner);
}

int main(void)
{
	OK(pipe(requests));
	OK(pipe(input));
	pid_t sender = OK(fork());

	if (!sender)
		serve_requests(getppid());
	on_signal(SIGURG, note, SA_RESTART);
	on_signal(SIGUSR1, note, SA_RESTART);
	ask_and_await('t');
	join(start(own_file, 0));
	send_by_pidfd();
	OK(close(requests[1]));
	EQ(reap(sender), 0);
}
