/* A read of a signalfd outlives a close at a full table. It takes the signals that the file was
 * for and no others, with their details, whether they are sent to the thread or to the process. */
#include "../io/files.h"
#include "skip.h"
#include <sys/signalfd.h>

enum { WITH_KICKS = 1, TO_PROCESS = 2, WITHOUT_PROC = 4, WAYS = 8, VALUE = 77 };
static struct signalfd_siginfo record;

static void *read_record(void *fd)
{
	sigset_t pending;

	EQ(read((int)(long)fd, &record, sizeof(record)), sizeof(record));
	OK(sigpending(&pending));
	EQ(sigismember(&pending, SIGUSR1), 1);
	return NULL;
}

static void close_under_reader(long way)
{
	const sigset_t other = mask(SIG_BLOCK, SIGUSR1);
	sigset_t set = mask(SIG_BLOCK, SIGRTMIN);

	mask(SIG_BLOCK, SIGURG);
	if (way & WITH_KICKS)
		sigaddset(&set, SIGURG);
	activate();
	OK(signalfd(-1, &other, 0));
	int fd = OK(signalfd(-1, &set, 0));
	pthread_t reader = start_blocked(read_record, fd);

	if (way & WITHOUT_PROC && chroot(getenv("TMPDIR") ?: P_tmpdir))
		EQ(errno, EPERM);
	while (dup(0) >= 0)
		continue;
	OK(dup2(0, fd));
	EQ(pthread_kill(reader, SIGUSR1), 0);
	settle();
	if (way & TO_PROCESS)
		OK(sigqueue(getpid(), SIGRTMIN, (union sigval){ VALUE }));
	else
		EQ(pthread_sigqueue(reader, SIGRTMIN, (union sigval){ VALUE }), 0);
	join(reader);
	EQ(record.ssi_signo, SIGRTMIN);
	EQ(record.ssi_code, SI_QUEUE);
	EQ(record.ssi_pid, getpid());
	EQ(record.ssi_int, VALUE);
}

int main(void)
{
	int failed = 0;

	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 64, 64 }));
	for (int way = 1; way < WAYS; way++)
		failed |= fails_apart("closed", close_under_reader, way);
	close_under_reader(0);
	return failed;
}
