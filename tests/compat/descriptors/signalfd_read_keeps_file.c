/* A read of a signalfd or an eventfd goes on with its file when the number is given to another, and
 * waits at a full table too, whichever signals the program's signalfds are for. */
#include "../io/files.h"
#include "skip.h"
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

static struct signalfd_siginfo info;

static void *read_record(void *fd)
{
	long got = read((int)(long)fd, &info, sizeof info);

	return (void *)(got < 0 ? -errno : got);
}

static int open_signalfd(long other_signal)
{
	sigset_t set = mask(SIG_BLOCK, SIGUSR1);

	alarm(5);
	mask(SIG_BLOCK, (int)other_signal);
	sigaddset(&set, (int)other_signal);
	return OK(signalfd(-1, &set, 0));
}

static pthread_t start_reader(int fd)
{
	pthread_t reader = start_blocked(read_record, fd);

	settle();
	return reader;
}

static void replace_by_pipe(int fd)
{
	int ends[2];

	OK(pipe(ends));
	put(ends[1], 'p');
	OK(dup2(ends[0], fd));
}

static void fill_table(void)
{
	while (dup(0) >= 0)
		continue;
	sleep_ms(100);
}

static void expect_signal(pthread_t reader)
{
	EQ(join(reader), sizeof info);
	EQ(info.ssi_signo, SIGUSR1);
}

static void replaced(long other_signal)
{
	int fd = open_signalfd(other_signal);
	pthread_t reader = start_reader(fd);

	replace_by_pipe(fd);
	EQ(pthread_kill(reader, SIGUSR1), 0);
	expect_signal(reader);
	EQ(get(fd), 'p');
}

static void replaced_counter(long other_signal)
{
	open_signalfd(other_signal);
	int fd = OK(eventfd(0, 0)), copy = OK(dup(fd));
	pthread_t reader = start_reader(fd);

	replace_by_pipe(fd);
	EQ(pthread_kill(reader, SIGUSR1), 0);
	sleep_ms(50);
	OK(eventfd_write(copy, 1));
	EQ(join(reader), sizeof(eventfd_t));
	EQ(get(fd), 'p');
}

static void full_table(long other_signal)
{
	int fd = open_signalfd(other_signal);
	pthread_t reader = start_reader(fd);

	fill_table();
	EQ(pthread_kill(reader, SIGUSR1), 0);
	expect_signal(reader);
	reader = start(read_record, fd);
	settle();
	OK(kill(getpid(), SIGUSR1));
	expect_signal(reader);
}

static void unreadable(long other_signal)
{
	open_signalfd(other_signal);
	EQ(join(start(read_record, OK(epoll_create1(0)))), -EINVAL);
}

int main(void)
{
	const int others[] = { SIGUSR2, SIGURG };
	int failed = 0;

	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 64, 64 }));
	for (int i = 0; i < 2; i++) {
		failed |= fails_apart("replaced", replaced, others[i]);
		failed |= fails_apart("replaced counter", replaced_counter, others[i]);
		failed |= fails_apart("full table", full_table, others[i]);
		failed |= fails_apart("unreadable", unreadable, others[i]);
	}
	return failed;
}
