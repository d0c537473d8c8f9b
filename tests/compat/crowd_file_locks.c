/* Hundreds of threads can wait in flock or fcntl lock calls while the holder goes on to do
 * file I/O and release the lock. */
#include "check.h"
#include <stdatomic.h>
#include <sys/file.h>

enum { FLOCK, OFD_LOCK, PROCESS_LOCK, WAITERS = 300 };
static int kind, file;
static char *path;
static atomic_int arrived, released;

static void take(int fd, int how)
{
	struct flock whole = { .l_type = F_WRLCK };
	OK(how == FLOCK ? flock(fd, LOCK_EX) :
			  fcntl(fd, how == OFD_LOCK ? F_OFD_SETLKW : F_SETLKW, &whole));
}

static void *waiter(void *arg)
{
	int fd = OK(open(path, O_RDWR));
	arrived++;
	take(fd, kind);
	EQ(released, 1);
	OK(close(fd));
	return arg;
}

static void *holder(void *arg)
{
	while (arrived < WAITERS)
		sleep_ms(1);
	sleep_ms(30);
	put(file, 'x');
	OK(fdatasync(file));
	released = 1;
	OK(close(file));
	return arg;
}

int main(void)
{
	for (kind = FLOCK; kind <= PROCESS_LOCK; kind++) {
		arrived = released = 0;
		file = OK(mkstemp(path = temp_name()));
		/* An open-file lock also keeps out F_SETLKW callers of the same process. */
		take(file, kind == FLOCK ? FLOCK : OFD_LOCK);
		pthread_t t = start(holder, 0);
		run_threads(WAITERS, waiter);
		join(t);
		OK(unlink(path));
	}
}
