/* One read of a signalfd takes all that fits: the thread's signals by number and age, and then the
 * process's. What the file is not for stays queued, in order. */
#include "skip.h"
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/uio.h>

enum { EACH = 150, FIRST_READ = 200, RECORD = sizeof(struct signalfd_siginfo) };
static struct signalfd_siginfo records[3 * EACH];

static void *read_many(void *unused)
{
	const struct iovec halves[] = { { records + FIRST_READ, 70L * RECORD },
					{ records + FIRST_READ + 70, 99L * RECORD } };
	sigset_t set = mask(SIG_BLOCK, SIGRTMIN + 1), other = mask(SIG_BLOCK, SIGRTMIN);
	siginfo_t info;

	sigaddset(&set, SIGRTMIN + 2);
	int fd = OK(signalfd(-1, &set, 0));

	OK(sigqueue(getpid(), SIGRTMIN + 1, (union sigval){ -1 }));
	for (int i = 0; i < 3 * EACH; i++)
		EQ(pthread_sigqueue(pthread_self(), SIGRTMIN + 2 - i % 3, (union sigval){ i / 3 }),
		   0);
	EQ(read(fd, records, FIRST_READ * RECORD), FIRST_READ * RECORD);
	EQ(readv(fd, halves, 2), (2 * EACH + 1 - FIRST_READ) * RECORD);
	for (int i = 0; i < 2 * EACH; i++) {
		EQ(records[i].ssi_signo, SIGRTMIN + 1 + i / EACH);
		EQ(records[i].ssi_int, i % EACH);
	}
	EQ(records[2 * EACH].ssi_int, -1);
	for (int i = 0; i < EACH; i++) {
		EQ(sigwaitinfo(&other, &info), SIGRTMIN);
		EQ(info.si_int, i);
	}
	FAILS(sigtimedwait(&other, &info, &(struct timespec){ 0, 0 }), EAGAIN);
	return unused;
}

int main(void)
{
	struct rlimit limit;

	OK(getrlimit(RLIMIT_SIGPENDING, &limit));
	need(limit.rlim_cur >= 10 * EACH, "room for queued signals");
	for (int i = 0; i < 3; i++)
		mask(SIG_BLOCK, SIGRTMIN + i);
	join(start(read_many, 0));
}
