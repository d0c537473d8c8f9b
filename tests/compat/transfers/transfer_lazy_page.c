/* A send or recv whose buffer is missing waits for the userfaultfd handler, and stops no other
 * thread. Snapshot restorers and lazy loaders serve such faults from a thread of the same process.
 */
#include "skip.h"
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

enum { PAGE = 4096, THREADS = 64, ROUNDS = 100, LAZY_BYTES = THREADS * PAGE };
static int faults, ends[THREADS], store[2];
static char *lazy;

static void *storekeeper(void *arg)
{
	for (;;)
		put(store[1], get(store[1]));
	return arg;
}

/* Fetches each page's content over a socket. */
static void *pager(void *arg)
{
	static char content[PAGE] __attribute__((aligned(PAGE)));
	for (struct uffd_msg event;;) {
		EQ(read(faults, &event, sizeof event), sizeof event);
		put(store[0], 'x');
		content[0] = get(store[0]);
		struct uffdio_copy copy = { .dst = event.arg.pagefault.address & -PAGE,
					    .src = (long)content,
					    .len = PAGE };
		if (ioctl(faults, UFFDIO_COPY, &copy))
			EQ(errno, EEXIST);
	}
	return arg;
}

/* Half way through, each thread uses a missing page: to send from, or to receive into. */
static void *talker(void *arg)
{
	long me = (long)arg;
	for (int round = 0; round < ROUNDS; round++) {
		char out = 'x', in = 0, *from = &out, *to = &in;
		if (round == ROUNDS / 2)
			*(me % 2 ? &from : &to) = lazy + me * PAGE;
		EQ(send(ends[me], from, 1, 0), 1);
		EQ(recv(ends[me], to, 1, 0), 1);
		EQ(*to, 'x');
	}
	return NULL;
}

int main(void)
{
	need((faults = syscall(SYS_userfaultfd, 0)) >= 0, "userfaultfd for faults in the kernel");
	OK(ioctl(faults, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }));
	lazy = mmap(NULL, LAZY_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct uffdio_register area = { .range = { (long)lazy, LAZY_BYTES },
					.mode = UFFDIO_REGISTER_MODE_MISSING };
	OK(ioctl(faults, UFFDIO_REGISTER, &area));
	for (int i = 0; i < THREADS; i += 2)
		OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends + i));
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, store));
	start(storekeeper, 0);
	start(pager, 0);
	run_threads(THREADS, talker);
}
