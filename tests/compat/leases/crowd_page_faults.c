/* Many threads can wait for pages at once. Stores that map their files (LMDB, Lucene, RocksDB's
 * mmap reads) rely on that to keep a disk busy. A child stands in for a disk that takes 5 ms. */
#include "check.h"
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

/* A busy machine puts off the gathering of the crowd, so there are pages for many rounds. */
enum { THREADS = 64, ROUNDS = 2000, PAGE = 4096, SIZE = THREADS * ROUNDS * PAGE };
enum { IN_A_ROW = 8 };
static pthread_barrier_t everyone;
static volatile char *map;
static _Atomic int over;

static void *reader(void *arg)
{
	pthread_barrier_wait(&everyone);
	for (long i = 0; i < ROUNDS && !over; i++) {
		EQ(map[(i * THREADS + (long)arg) * PAGE], 0);
		/* Without a switch, even rare hand-offs would add up to a crowd. */
		if (i % IN_A_ROW == IN_A_ROW - 1)
			usleep(1);
	}
	return arg;
}

/* Returns the most faults that waited at once. */
static int disk(int faults)
{
	int most = 0;
	for (int round = 0; round < ROUNDS && most < THREADS / 2; round++) {
		struct uffd_msg waiting[THREADS];
		sleep_ms(5);
		int n = read(faults, waiting, sizeof waiting) / (long)sizeof *waiting;
		for (int i = 0; i < n; i++) {
			struct uffdio_zeropage page = {
				.range = { waiting[i].arg.pagefault.address & -PAGE, PAGE }
			};
			ioctl(faults, UFFDIO_ZEROPAGE, &page);
		}
		if (n > most)
			most = n;
	}
	return most;
}

int main(void)
{
	pthread_t readers[THREADS];
	int faults = syscall(SYS_userfaultfd, O_NONBLOCK | UFFD_USER_MODE_ONLY);
	if (faults < 0 || cpus() >= THREADS / 4)
		return puts("no userfaultfd, or too many CPUs"), 77;
	OK(ioctl(faults, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }));
	map = mmap(0, SIZE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	OK(ioctl(faults, UFFDIO_REGISTER,
		 &((struct uffdio_register){ .range = { (long)map, SIZE },
					     .mode = UFFDIO_REGISTER_MODE_MISSING })));
	pid_t child = OK(fork());
	if (child == 0)
		_exit(disk(faults));
	OK(close(faults)); /* so that the child's end releases every reader */
	pthread_barrier_init(&everyone, NULL, THREADS);
	for (int i = 0; i < THREADS; i++)
		readers[i] = start(reader, i);
	CHECK(reap(child), >=, THREADS / 2);
	over = 1;
	for (int i = 0; i < THREADS; i++)
		join(readers[i]);
}
