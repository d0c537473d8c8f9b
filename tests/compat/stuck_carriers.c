/* A thread that becomes ready runs although more threads than carriers spin, or wait in a call that
 * weft does not list: here mincore, whose result page a userfaultfd holds back. Prints the delays.
 */
#include "check.h"
#include <linux/userfaultfd.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum { THREADS = 8, NAPS = 10, PAGE = 4096 };
static atomic_int arrived, released;
static unsigned char *withheld;

static void *spin(void *arg)
{
	arrived++;
	while (!released)
		continue;
	return arg;
}

static void *stick(void *arg)
{
	arrived++;
	OK(mincore(withheld, PAGE, withheld));
	EQ(released, 1);
	return arg;
}

static void nap_beside(const char *what, void *(*obstruct)(void *), int faults)
{
	pthread_t threads[THREADS];
	long worst = 0;

	arrived = released = 0;
	for (int i = 0; i < THREADS; i++)
		threads[i] = start(obstruct, 0);
	for (int naps = 0; naps < NAPS; naps += arrived == THREADS) {
		long began = now_ms();

		sleep_ms(1);
		worst = now_ms() - began > worst ? now_ms() - began : worst;
	}
	printf("%s: the longest 1 ms sleep took %ld ms\n", what, worst);
	released = 1;
	if (faults >= 0)
		OK(close(faults));
	for (int i = 0; i < THREADS; i++)
		join(threads[i]);
}

int main(void)
{
	int faults = (int)syscall(SYS_userfaultfd, 0);

	nap_beside("spinning", spin, -1);
	if (faults < 0)
		return puts("stuck: not tried, as userfaultfd needs privilege here"), 0;
	withheld = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct uffdio_register range = { { (long)withheld, PAGE },
					 UFFDIO_REGISTER_MODE_MISSING,
					 0 };

	OK(ioctl(faults, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }));
	OK(ioctl(faults, UFFDIO_REGISTER, &range));
	nap_beside("stuck", stick, faults);
}
