/* rings.c - finds futex operations among what the program submits to its own rings. Most rings
 * never get one, and then cost the process's futexes nothing. A record may outlive its ring, so
 * every read here may fail. */
#include <linux/io_uring.h>
#include <linux/magic.h>
#include <sys/statfs.h>

#include "syscall/call/call.h"
#include "syscall/futex/outsiders.h"

enum { MOST_RINGS = 256 };
/* Newer than the oldest supported kernel headers. */
enum { FIRST_FUTEX_OPERATION = 51, FUTEX_WAKE_OPERATION, LAST_FUTEX_OPERATION = 53 };
enum { SETUP_NO_MMAP = 1 << 14, SETUP_NO_ARRAY = 1 << 16, FIRST_UNKNOWN_SETUP = 1 << 18 };

struct ring {
	int fd;
	uint32_t flags, entries, head_at, tail_at, array_at;
	uintptr_t queue, submissions; /* 0 until mapped */
};

/* The program orders a ring's setup and mapping before its use. */
static PER_ACTIVATION_TABLE struct {
	_Atomic unsigned count;
	struct ring all[MOST_RINGS];
} rings;

static unsigned ring_count(void)
{
	unsigned count = LOAD(&rings.count, relaxed);

	return MIN(count, MOST_RINGS);
}

static struct ring *find(int fd)
{
	for (struct ring *r = rings.all, *end = r + ring_count(); r < end; r++)
		if (r->entries && r->fd == fd)
			return r;
	return NULL;
}

void rings_note_setup(int fd, const struct io_uring_params *parameters)
{
	struct ring *r = find(fd);
	unsigned index = r ? 0 : FETCH(add, &rings.count, 1, relaxed);

	if (index >= MOST_RINGS || parameters->flags >= FIRST_UNKNOWN_SETUP ||
	    parameters->flags & (IORING_SETUP_SQPOLL | SETUP_NO_MMAP))
		outsider_stays(OUTSIDER_POSSIBLE);
	if (index < MOST_RINGS)
		*(r ? r : &rings.all[index]) = (struct ring){
			.fd = fd,
			.flags = parameters->flags,
			.entries = parameters->sq_entries,
			.head_at = parameters->sq_off.head,
			.tail_at = parameters->sq_off.tail,
			.array_at = parameters->sq_off.array,
		};
}

void rings_note_mapping(int fd, uint64_t offset, uintptr_t address)
{
	struct ring *r =
		offset == IORING_OFF_SQ_RING || offset == IORING_OFF_SQES ? find(fd) : NULL;
	struct statfs system = { 0 };

	if (r && offset == IORING_OFF_SQ_RING && !r->queue) {
		r->queue = address;
	} else if (r && offset == IORING_OFF_SQES && !r->submissions) {
		r->submissions = address;
	} else if (offset == IORING_OFF_SQES) { /* it was resized, or made elsewhere */
		sys(SYS_fstatfs, fd, &system);
		if (system.f_type == ANON_INODE_FS_MAGIC)
			outsider_stays(OUTSIDER_POSSIBLE);
	}
}

static void inspect(const struct ring *r)
{
	size_t size = sizeof(struct io_uring_sqe) << !!(r->flags & IORING_SETUP_SQE128);
	uint32_t head, tail;

	if (!r->queue || USER_READ(&head, r->queue + r->head_at) ||
	    USER_READ(&tail, r->queue + r->tail_at))
		return;
	for (uint32_t i = 0; i < MIN(tail - head, r->entries); i++) {
		uint32_t index = (head + i) & (r->entries - 1);
		uint8_t operation;
		uint32_t *word;

		if ((!(r->flags & SETUP_NO_ARRAY) &&
		     USER_READ(&index, r->queue + r->array_at + index * sizeof(index))) ||
		    USER_READ(&operation, r->submissions + index * size))
			continue;
		if (operation >= FIRST_FUTEX_OPERATION && operation <= LAST_FUTEX_OPERATION)
			outsider_stays(OUTSIDER_LIKELY);
		if (operation == FUTEX_WAKE_OPERATION &&
		    !USER_READ(&word,
			       r->submissions + index * size + offsetof(struct io_uring_sqe, addr)))
			outsider_names(word);
	}
}

void rings_inspect(struct thread *self)
{
	if (!INT_ARG(self, 1))
		return;
	struct ring *named =
		ARG(self, 3) & IORING_ENTER_REGISTERED_RING ? NULL : find(INT_ARG(self, 0));
	struct ring *r = named ? named : rings.all, *end = named ? r + 1 : r + ring_count();

	for (; r < end; r++)
		inspect(r);
}
