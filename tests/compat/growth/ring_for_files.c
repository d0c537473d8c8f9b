/* A ring that only reads files, as a database's does, adds nothing to the cost of using a socket.
 * One that may have done more makes weft check what it remembers of each descriptor. */
#include "skip.h"
#include "steps.h"
#include <linux/io_uring.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

enum { TRIES = 50 };
enum { READS_FILE, READS_SOCKET, CLOSES, HOLDS_FILES, CHANGES_NUMBER };

struct ring {
	int fd;
	unsigned *tail;
	struct io_uring_sqe *entry;
	struct io_uring_cqe *completion;
};

static int ends[2];

static struct ring make_ring(void)
{
	struct io_uring_params p = { 0 };
	int fd = (int)OK(syscall(SYS_io_uring_setup, 1, &p)), rights = PROT_READ | PROT_WRITE;

	char *queues = mmap(NULL, 4096, rights, MAP_SHARED, fd, IORING_OFF_SQ_RING);

	return (struct ring){ fd, (unsigned *)(queues + p.sq_off.tail),
			      mmap(NULL, 4096, rights, MAP_SHARED, fd, IORING_OFF_SQES),
			      (struct io_uring_cqe *)(queues + p.cq_off.cqes) };
}

static void queue(struct ring ring, int operation, int fd)
{
	static char byte;
	int reads = operation == IORING_OP_READ;

	*ring.entry = (struct io_uring_sqe){
		.opcode = operation, .fd = fd, .addr = reads ? (long)&byte : 0, .len = reads
	};
	__atomic_store_n(ring.tail, 1, __ATOMIC_RELEASE);
}

static void pass_byte(long byte)
{
	put(ends[0], (char)byte);
	EQ(get(ends[1]), byte);
}

static void *nothing(void *unused)
{
	return unused;
}

static void use_ring(long use)
{
	join(start(nothing, 0));
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	struct ring ring = make_ring();
	int file = OK(open("/proc/self/exe", O_RDONLY));

	EQ(syscall(SYS_io_uring_enter, ring.fd, 0, 0, 0, NULL, 0), 0); /* which promotes */
	long before = fewest_steps(TRIES, pass_byte, 'x');

	if (use == READS_SOCKET)
		put(ends[0], 'r');
	if (use == HOLDS_FILES)
		OK(syscall(SYS_io_uring_register, ring.fd, IORING_REGISTER_FILES, ends, 2));
	queue(ring, use == CLOSES ? IORING_OP_CLOSE : IORING_OP_READ,
	      use == READS_SOCKET ? ends[1] : file);
	if (use == CHANGES_NUMBER) {
		struct ring other = make_ring();

		queue(other, IORING_OP_CLOSE, file);
		other.fd = OK(dup2(other.fd, ring.fd));
		ring = other;
	}
	EQ(syscall(SYS_io_uring_enter, ring.fd, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0), 1);
	OK(ring.completion->res);
	long after = fewest_steps(TRIES, pass_byte, 'x');

	dprintf(2, "use %ld: %ld steps before, %ld after\n", use, before, after);
	EQ(after > before, counts_steps() && use != READS_FILE);
}

int main(void)
{
	struct io_uring_params none = { 0 };

	need(!close((int)syscall(SYS_io_uring_setup, 1, &none)), "io_uring");
	return fails_apart("reads a file", use_ring, READS_FILE) |
	       fails_apart("reads a socket", use_ring, READS_SOCKET) |
	       fails_apart("closes", use_ring, CLOSES) |
	       fails_apart("holds files", use_ring, HOLDS_FILES) |
	       fails_apart("changes its number", use_ring, CHANGES_NUMBER);
}
