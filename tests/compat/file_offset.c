/* Concurrent reads and writes on one open file each advance the shared offset atomically,
 * and O_APPEND writes through separate opens never overwrite each other. */
#include "check.h"
#include <stdatomic.h>

enum { THREADS = 8, RECORDS = 500, TOTAL = THREADS * RECORDS };
static int shared, appending;
static char *path;
static atomic_int seen[TOTAL];

static void *writer(void *arg)
{
	int fd = OK(appending ? open(path, O_WRONLY | O_APPEND) : dup(shared));
	for (long n = (long)arg; n < TOTAL; n += THREADS)
		EQ(write(fd, &n, sizeof n), sizeof n);
	OK(close(fd));
	return arg;
}

static void *reader(void *arg)
{
	for (long n, size; (size = read(shared, &n, sizeof n)) != 0;) {
		EQ(size, sizeof n);
		seen[CHECK(n, <, TOTAL)]++;
	}
	return arg;
}

int main(void)
{
	shared = OK(mkstemp(path = temp_name()));
	run_threads(THREADS, writer);
	EQ(lseek(shared, 0, SEEK_CUR), TOTAL * sizeof(long));
	appending = 1;
	run_threads(THREADS, writer);
	OK(unlink(path));
	EQ(lseek(shared, 0, SEEK_END), 2 * TOTAL * sizeof(long));
	EQ(lseek(shared, 0, SEEK_SET), 0);
	run_threads(THREADS, reader);
	for (int i = 0; i < TOTAL; i++)
		EQ(seen[i], 2);
}
