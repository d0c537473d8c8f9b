/* Many threads can wait for pages at once. Stores that map their files (LMDB, Lucene, RocksDB's
 * mmap reads) rely on that to keep a disk busy. A child stands in for a disk that takes 5 ms. */
#include "check.h"
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum { THREADS = 64, EACH = 8, PAGE = 4096, SIZE = THREADS * EACH * PAGE };
static pthread_barrier_t everyone;
static volatile char *map;

static void *reader(void *arg)
{
	pthread_barrier_wait(&everyone);
	for (int i = 0; i < EACH; i++)
		EQ(map[((long)arg * EACH + i) * PAGE], 0);
	return arg;
}

/* Returns the most faults that waited at once. */
static int disk(int faults)
{
	int most = 0;
	for (int served = 0; served < THREADS * EACH;) {
		struct uffd_msg waiting[THREADS];
		sleep_ms(5);
		int n = read(faults, waiting, sizeof waiting) / (long)sizeof *waiting;
		for (int i = 0; i < n; i++) {
			struct uffdio_zeropage page = {
				.range = { waiting[i].arg.pagefault.address & -PAGE, PAGE }
			};
			served += !ioctl(faults, UFFDIO_ZEROPAGE, &page);
		}
		if (n > most)
			most = n;
	}
	return most;
}

int main(void)
{
	int faults = syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);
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
	pthread_barrier_init(&everyone, NULL, THREADS);
	run_threads(THREADS, reader);
	CHECK(reap(child), >=, THREADS / 2);
}
