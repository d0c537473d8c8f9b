/* A transfer waits for a missing page, and the thread that serves it first closes the socket. The
 * close does not wait for the transfer, which goes on with its file. */
#include "skip.h"
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

enum { PAGE = 4096, LENGTH = 100 };
enum { WRITE, WRITEV, SENDMSG, READ, CALLS };

static int faults, ends[2];
static char *lazy;

static void *close_and_serve(void *page)
{
	struct uffd_msg event;

	EQ(read(faults, &event, sizeof(event)), sizeof(event));
	OK(close(ends[0]));
	OK(ioctl(faults, UFFDIO_ZEROPAGE,
		 &(struct uffdio_zeropage){ .range = { (long)page, PAGE } }));
	return NULL;
}

static long transfer(long call, char *page)
{
	struct iovec part = { page, LENGTH };

	if (call == WRITE || call == READ)
		return call == WRITE ? write(ends[0], page, LENGTH) : read(ends[0], page, LENGTH);
	if (call == WRITEV)
		return writev(ends[0], &part, 1);
	return sendmsg(ends[0], &(struct msghdr){ .msg_iov = &part, .msg_iovlen = 1 }, 0);
}

static void *use_lazy_pages(void *unused)
{
	for (long call = 0; call < CALLS; call++) {
		char text[LENGTH] = "";
		pthread_t pager = start(close_and_serve, (long)(lazy + call * PAGE));

		OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
		if (call == READ)
			EQ(write(ends[1], text, LENGTH), LENGTH);
		EQ(transfer(call, lazy + call * PAGE), LENGTH);
		join(pager);
		EQ(read(ends[1], text, LENGTH), call == READ ? 0 : LENGTH);
		OK(close(ends[1]));
	}
	return unused;
}

int main(void)
{
	need((faults = syscall(SYS_userfaultfd, 0)) >= 0, "userfaultfd for faults in the kernel");
	OK(ioctl(faults, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }));
	lazy = mmap(NULL, (long)CALLS * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
		    -1, 0);
	struct uffdio_register area = { .range = { (long)lazy, (long)CALLS * PAGE },
					.mode = UFFDIO_REGISTER_MODE_MISSING };

	OK(ioctl(faults, UFFDIO_REGISTER, &area));
	join(start(use_lazy_pages, 0));
}
