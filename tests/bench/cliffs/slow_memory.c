/* 64 threads touch memory whose pages take a while to arrive, as from swap or another host. Their
 * waits can overlap, so the figure is the elapsed time per page of all of them together.
 *
 * A child supplies the pages through userfaultfd, which needs no privilege for this. */
#include "bench.h"
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { THREADS = 64, PAGE = 4096, SHARE = 64 << 20, QUEUE = 4096 };

static void supply(int faults, long page)
{
	struct uffdio_zeropage zero = { .range = { page, PAGE } };
	/* A fault that a signal interrupts is reported again, and finds its page there. */
	if (ioctl(faults, UFFDIO_ZEROPAGE, &zero) && errno != EEXIST)
		EQ(errno, ESRCH);
}

static _Noreturn void serve(int faults, long delay)
{
	static struct {
		long page;
		double due;
	} queue[QUEUE];
	struct uffd_msg message;
	OK(prctl(PR_SET_TIMERSLACK, 1));
	for (long first = 0, end = 0;;) {
		while (first < end && queue[first % QUEUE].due <= now_us())
			supply(faults, queue[first++ % QUEUE].page);
		if (end - first < QUEUE && read(faults, &message, sizeof message) > 0) {
			queue[end % QUEUE].page = message.arg.pagefault.address & -PAGE;
			queue[end++ % QUEUE].due = now_us() + delay;
			continue;
		}
		double left = first < end ? queue[first % QUEUE].due - now_us() : 100000;
		struct timespec timeout = { 0, left > 0 ? left * 1000 : 0 };
		OK(ppoll(&(struct pollfd){ faults, POLLIN, 0 }, 1, &timeout, NULL));
	}
}

static volatile char *next_page[THREADS];

static void touch_page(long index)
{
	EQ(*next_page[index], 0);
	next_page[index] += PAGE;
}

static double slow_fault(long delay)
{
	size_t size = (size_t)THREADS * SHARE;
	char *memory =
		mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	struct uffdio_register area = { { (long)memory, size }, UFFDIO_REGISTER_MODE_MISSING, 0 };
	int faults = syscall(SYS_userfaultfd, O_NONBLOCK | UFFD_USER_MODE_ONLY);
	if (faults < 0)
		skip("userfaultfd");
	OK(ioctl(faults, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }));
	OK(ioctl(faults, UFFDIO_REGISTER, &area));
	if (!fork_helper())
		serve(faults, delay);
	OK(close(faults));
	for (long i = 0; i < THREADS; i++)
		next_page[i] = memory + i * SHARE;
	return time_loops(THREADS, touch_page);
}

const struct workload slow_memory_workloads[] = {
	{ "slow_fault_200us", "us/page", slow_fault, 200 },
	{ 0 },
};
