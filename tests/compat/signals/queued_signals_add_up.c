/* Each real-time signal that was accepted arrives once, at a thread that it is for, and as it was
 * sent: also at RLIMIT_SIGPENDING, and through a signalfd with odd buffers. */
#include "skip.h"
#include <poll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/uio.h>

enum { LIMIT = 50, FAR_PAST_LIMIT = 2000, FOR_PROCESS = 1, FOR_MAIN };

static const struct timespec patience = { 10, 0 };
static sigset_t queued;
static pthread_t main_thread;
static int requests[2], answers[2];

static long queue_for_main(pid_t process, int value)
{
	siginfo_t info = { .si_code = SI_QUEUE };

	info.si_int = value;
	info.si_pid = getpid();
	return syscall(SYS_rt_tgsigqueueinfo, process, process, SIGRTMIN, &info);
}

static int take(void)
{
	siginfo_t info;

	EQ(sigtimedwait(&queued, &info, &patience), SIGRTMIN);
	return info.si_int;
}

static void queue_two(void)
{
	for (int value = 1; value <= 2; value++)
		EQ(pthread_sigqueue(pthread_self(), SIGRTMIN, (union sigval){ value }), 0);
}

static void *read_oddly(void *unused)
{
	enum { UNKNOWN_CODE = 20, SENDER = 77, UNMAPPED = 4096 };
	sigset_t two = mask(SIG_BLOCK, SIGRTMIN + 1);

	sigaddset(&two, SIGRTMIN);
	int fd = (int)OK(signalfd(-1, &two, SFD_NONBLOCK));
	siginfo_t info = { .si_code = UNKNOWN_CODE };
	struct signalfd_siginfo record;
	const struct iovec whole = { &record, sizeof(record) };

	queue_two();
	FAILS(syscall(SYS_read, fd, UNMAPPED, sizeof(record)), EFAULT);
	EQ(read(fd, &record, sizeof(record)), sizeof(record));
	EQ(record.ssi_int, 2);
	queue_two();
	EQ(readv(fd, (struct iovec[]){ whole, whole }, 2), 2 * sizeof(record));
	EQ(record.ssi_int, 2);
	queue_two();
	EQ(pthread_sigqueue(pthread_self(), SIGRTMIN + 1, (union sigval){ 3 }), 0);
	EQ(readv(fd, (struct iovec[]){ whole, whole, whole }, 3), 3 * sizeof(record));
	EQ(record.ssi_int, 3);
	info.si_pid = SENDER;
	OK(syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), SIGRTMIN, &info));
	EQ(read(fd, &record, sizeof(record)), sizeof(record));
	EQ(record.ssi_pid, SENDER);
	FAILS(read(fd, &record, sizeof(record)), EAGAIN);
	return unused;
}

static void ask_sender(char whom)
{
	put(requests[1], whom);
	get(answers[0]);
}

static void *send_two_to_waiter(void *unused)
{
	sleep_ms(1);
	ask_sender(FOR_PROCESS);
	EQ(pthread_kill(main_thread, SIGUSR1), 0);
	return unused;
}

static void *take_for_process(void *unused)
{
	EQ(take(), FOR_PROCESS);
	return unused;
}

static void read_only_own(const sigset_t *both)
{
	int fd = (int)OK(signalfd(-1, both, 0));
	struct signalfd_siginfo record;

	EQ(pthread_kill(main_thread, SIGUSR1), 0);
	EQ(read(fd, &record, sizeof(record)), sizeof(record));
	EQ(record.ssi_signo, SIGUSR1);
	OK(close(fd));
}

/* The main thread leaves the process's signal if its own has come by the time that it runs. */
static void keep_addressees_apart(void)
{
	sigset_t own = mask(SIG_BLOCK, SIGUSR1), both = own;

	sigaddset(&both, SIGRTMIN);
	for (int round = 0; round < 60; round++) {
		pthread_t other = start(send_two_to_waiter, 0);
		long first = OK(sigwaitinfo(&both, NULL));

		join(other);
		if (first == SIGRTMIN) {
			EQ(sigwaitinfo(&own, NULL), SIGUSR1);
			continue;
		}
		ask_sender(FOR_MAIN);
		sleep_ms(8);
		if (round % 2)
			read_only_own(&both);
		join(start(take_for_process, 0));
		EQ(take(), FOR_MAIN);
	}
}

static int fill_main_queue(pid_t process)
{
	int accepted = 0;

	for (int refusals = 0; refusals < 10;) {
		if (!queue_for_main(process, accepted)) {
			CHECK(++accepted, <, FAR_PAST_LIMIT);
			refusals = 0;
		} else {
			EQ(errno, EAGAIN);
			refusals++;
			sleep_ms(10);
		}
	}
	return accepted;
}

static void serve_requests(pid_t parent)
{
	OK(close(requests[1]));
	for (char whom; read(requests[0], &whom, 1) == 1; put(answers[1], 0))
		OK(whom == FOR_MAIN ? queue_for_main(parent, whom) :
				      sigqueue(parent, SIGRTMIN, (union sigval){ whom }));
	int accepted = fill_main_queue(parent);

	EQ(write(answers[1], &accepted, sizeof(accepted)), sizeof(accepted));
	while (accepted < FAR_PAST_LIMIT && getppid() == parent)
		if (queue_for_main(parent, accepted))
			sched_yield();
		else
			accepted++;
	_exit(0);
}

static void take_late(void)
{
	int accepted, fd = (int)OK(signalfd(-1, &queued, 0));
	struct signalfd_siginfo record;

	OK(close(requests[1]));
	EQ(read(answers[0], &accepted, sizeof(accepted)), sizeof(accepted));
	CHECK(accepted, >, 0);
	for (int value = 0; value < FAR_PAST_LIMIT; value++) {
		if (value % 100 == 0)
			sleep_ms(6); /* so that the queue is full again */
		if (value % 300 < 100) {
			EQ(take(), value);
		} else {
			EQ(read(fd, &record, sizeof(record)), sizeof(record));
			EQ(record.ssi_int, value);
		}
	}
}

static void *poll_with_one_place_left(void *unused)
{
	int fd = (int)OK(signalfd(-1, &queued, 0)), pending = 0;

	while (!sigqueue(getpid(), SIGRTMIN, (union sigval){ 0 }))
		pending++;
	take();
	EQ(pthread_sigqueue(pthread_self(), SIGRTMIN, (union sigval){ 0 }), 0);
	EQ(poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, 0), 1);
	while (pending--)
		take();
	FAILS(sigtimedwait(&queued, NULL, &(struct timespec){ 0 }), EAGAIN);
	return unused;
}

static void *take_all_for_process(void *count)
{
	for (long i = 0; i < (long)count; i++)
		take_for_process(NULL);
	return NULL;
}

static void give_last_place_to_main(void)
{
	long pending = 0;

	while (!sigqueue(getpid(), SIGRTMIN, (union sigval){ FOR_PROCESS }))
		pending++;
	take_for_process(NULL);
	pid_t sender = (pid_t)OK(fork());

	if (!sender) {
		while (queue_for_main(getppid(), FOR_MAIN))
			EQ(errno, EAGAIN);
		_exit(0);
	}
	EQ(reap(sender), 0);
	sleep_ms(30);
	join(start(take_all_for_process, pending - 1));
	EQ(take(), FOR_MAIN);
}

int main(void)
{
	need(!setuid(1000000 + getpid()), "a user of its own, since the limit counts by user");
	OK(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){ LIMIT, LIMIT }));
	queued = mask(SIG_BLOCK, SIGRTMIN);
	main_thread = pthread_self();
	OK(pipe(requests));
	OK(pipe(answers));
	pid_t sender = (pid_t)OK(fork());

	if (!sender)
		serve_requests(getppid());
	OK(close(answers[1]));
	join(start(read_oddly, 0));
	read_oddly(NULL);
	keep_addressees_apart();
	take_late();
	EQ(reap(sender), 0);
	for (int round = 0; round < 5; round++) {
		join(start(poll_with_one_place_left, 0));
		give_last_place_to_main();
	}
}
