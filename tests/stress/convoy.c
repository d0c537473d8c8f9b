/* A crowd whose quick calls are held up for a moment, as behind a preempted holder of the address
 * space's lock, must not get a kernel thread each. If the calls stay stuck, every thread must still
 * get to make its own. Here madvise waits until a child process has read its userfaultfd event. */
#include "kernel_threads.h"
#include <linux/userfaultfd.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum { CROWD = 100, FEW = 10, PAGE = 4096, MOMENT_MS = 20, MOST_KERNEL_THREADS = 40 };
static char *page;
static atomic_int arrived;

static int watch_page(void)
{
	int events = (int)syscall(SYS_userfaultfd, O_NONBLOCK | UFFD_USER_MODE_ONLY);

	if (events < 0) {
		puts("needs userfaultfd");
		exit(77);
	}
	page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct uffdio_api api = { .api = UFFD_API, .features = UFFD_FEATURE_EVENT_REMOVE };
	struct uffdio_register range = { { (long)page, PAGE }, UFFDIO_REGISTER_MODE_MISSING, 0 };

	OK(ioctl(events, UFFDIO_API, &api));
	OK(ioctl(events, UFFDIO_REGISTER, &range));
	return events;
}

static void release_in_turns(int events, int count)
{
	struct uffd_msg all[CROWD];

	while (count > 0) {
		sleep_ms(MOMENT_MS);
		long length = read(events, all, sizeof(all));

		count -= length > 0 ? (int)(length / sizeof(*all)) : 0;
	}
}

static void *drop_page(void *unused)
{
	arrived++;
	OK(madvise(page, PAGE, MADV_DONTNEED));
	return unused;
}

int main(void)
{
	int events = watch_page();
	pid_t child = OK(fork());
	pthread_t few[FEW];

	if (!child) {
		release_in_turns(events, CROWD);
		_exit(0);
	}
	run_threads(CROWD, drop_page);
	if (!leases_are_forced()) /* spares linger, so this sees them */
		CHECK(count_kernel_threads(), <=, MOST_KERNEL_THREADS);
	EQ(reap(child), 0);

	for (int i = 0; i < FEW; i++)
		few[i] = start(drop_page, 0);
	while (arrived < CROWD + FEW)
		sleep_ms(1);
	release_in_turns(events, FEW);
	for (int i = 0; i < FEW; i++)
		join(few[i]);
}
