/* A thread whose id is to be cleared in a missing page ends, and stops no other thread. */
#include "check.h"

#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum { PAGE = 4096, THREADS = 6 };

static char *pages;

static void *end_at_page(void *index)
{
	OK(syscall(SYS_set_tid_address, pages + (long)index * PAGE));
	return (void *)syscall(SYS_exit, 0);
}

int main(void)
{
	static _Alignas(PAGE) char content[PAGE] = { 1 };
	int faults = (int)syscall(SYS_userfaultfd, 0);

	if (faults < 0)
		return puts("no userfaultfd for faults in the kernel"), 77;
	pages = mmap(NULL, THREADS * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
		     0);
	struct uffdio_register area = { .range = { (long)pages, THREADS * PAGE },
					.mode = UFFDIO_REGISTER_MODE_MISSING };

	OK(ioctl(faults, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }));
	OK(ioctl(faults, UFFDIO_REGISTER, &area));
	for (int i = 0; i < THREADS; i++)
		start(end_at_page, i);
	sleep_ms(100);
	for (int i = 0; i < THREADS; i++) {
		struct uffdio_copy copy = { .dst = (long)pages + (long)i * PAGE,
					    .src = (long)content,
					    .len = PAGE };

		OK(ioctl(faults, UFFDIO_COPY, &copy));
	}
}
