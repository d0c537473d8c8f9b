/* A write past RLIMIT_FSIZE leaves SIGXFSZ pending on a thread that blocks it, even if it is
 * ignored.
 */
#include "check.h"
#include <sys/resource.h>

enum { LIMIT = 1 << 20 };

static int takes_signal(const sigset_t *set)
{
	return sigtimedwait(set, NULL, &(struct timespec){ 0, 0 }) == SIGXFSZ;
}

static void *overrun(void *unused)
{
	char *name = temp_name();
	int fd = OK(mkstemp(name));
	sigset_t set = mask(SIG_BLOCK, SIGXFSZ);

	OK(unlink(name));
	free(name);
	EQ(pwrite(fd, "ab", 2, LIMIT - 1), 1);
	EQ(takes_signal(&set), 0);
	FAILS(pwrite(fd, "b", 1, LIMIT), EFBIG);
	EQ(takes_signal(&set), 1);
	FAILS(ftruncate(fd, LIMIT + 1), EFBIG);
	EQ(takes_signal(&set), 1);
	EQ(takes_signal(&set), 0);
	return unused;
}

int main(void)
{
	OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ LIMIT, LIMIT }));
	signal(SIGXFSZ, SIG_IGN);
	join(start(overrun, 0));
}
