/* rings.c - looks at what the program submits to its own rings. Most never get a futex operation,
 * and then cost the process's futexes nothing. A database's only reads and writes files, and then
 * costs its descriptors nothing either. A record may outlive its ring, so every read here may fail.
 */
#include <linux/io_uring.h>
#include <linux/magic.h>
#include <sys/statfs.h>

#include "arch/compat/compat.h"
#include "io/fd/descriptor.h"
#include "syscall/call/call.h"
#include "syscall/futex/outsiders.h"
#include "syscall/signal/timers.h"

enum { MOST_RINGS = 256 };
/* Newer than the oldest supported kernel headers. */
enum { FIRST_FUTEX_OPERATION = 51, LAST_FUTEX_OPERATION = 53 };
enum { SETUP_NO_MMAP = 1 << 14, SETUP_NO_ARRAY = 1 << 16, FIRST_UNKNOWN_SETUP = 1 << 18 };

struct ring {
	int fd;
	uint64_t identity;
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

/* From Linux 6.7 on. An older kernel that runs weft at all may have been given them too. */
bool rings_have_futexes(void)
{
	return kernel_is_at_least(6, 7) || !kernel_is_at_least(6, 1);
}

void rings_note_unseen(void)
{
	if (rings_have_futexes())
		outsider_stays();
}

void rings_note_operation(uint8_t code)
{
	if (unlikely(code >= FIRST_FUTEX_OPERATION && code <= LAST_FUTEX_OPERATION))
		outsider_stays();
}

static void note_unseen_ring(void)
{
	descriptors_distrust();
	rings_note_unseen();
}

void rings_note_setup(int fd, const struct io_uring_params *parameters)
{
	struct ring *r = find(fd);
	unsigned index = r ? 0 : FETCH(add, &rings.count, 1, relaxed);

	if (index >= MOST_RINGS || parameters->flags >= FIRST_UNKNOWN_SETUP ||
	    parameters->flags & (IORING_SETUP_SQPOLL | SETUP_NO_MMAP))
		note_unseen_ring();
	if (index < MOST_RINGS)
		*(r ? r : &rings.all[index]) = (struct ring){
			.fd = fd,
			.identity = descriptor_identify(fd),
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
	} else if (r && offset == IORING_OFF_SQ_RING) { /* the first mapping may go */
		descriptors_distrust();
	} else if (r && offset == IORING_OFF_SQES && !r->submissions) {
		r->submissions = address;
	} else if (offset == IORING_OFF_SQES) { /* it was resized, or made elsewhere */
		sys(SYS_fstatfs, fd, &system);
		if (system.f_type == ANON_INODE_FS_MAGIC)
			note_unseen_ring();
	}
}

/* Any other operation may close or open an fd, or use a file that weft waits for. */
static bool is_file_transfer(const struct io_uring_sqe *entry)
{
	const uint64_t transfers = 1 << IORING_OP_READ | 1 << IORING_OP_WRITE |
				   1 << IORING_OP_READV | 1 << IORING_OP_WRITEV |
				   1 << IORING_OP_READ_FIXED | 1 << IORING_OP_WRITE_FIXED |
				   1 << IORING_OP_FSYNC | 1 << IORING_OP_FALLOCATE;

	if (entry->opcode >= 64 || !(transfers >> entry->opcode & 1))
		return entry->opcode == IORING_OP_NOP;
	enum file_kind kind = descriptor_kind(descriptor_at(entry->fd), entry->fd);

	return kind == KIND_FILE || kind == KIND_SYNCHRONOUS_FILE;
}

/* Returns how many of the entries in a row, from the next one on, only transfer to or from files.
 */
static uint32_t inspect(const struct ring *r)
{
	size_t size = sizeof(struct io_uring_sqe) << !!(r->flags & IORING_SETUP_SQE128);
	uint32_t head, tail, transfers = 0;

	if (!r->queue || USER_READ(&head, r->queue + r->head_at) ||
	    USER_READ(&tail, r->queue + r->tail_at))
		return 0;
	for (uint32_t i = 0; i < MIN(tail - head, r->entries); i++) {
		uint32_t index = (head + i) & (r->entries - 1);
		struct io_uring_sqe entry;

		if ((!(r->flags & SETUP_NO_ARRAY) &&
		     USER_READ(&index, r->queue + r->array_at + index * sizeof(index))) ||
		    USER_READ(&entry, r->submissions + index * size))
			continue;
		rings_note_operation(entry.opcode);
		transfers += transfers == i && !LOAD(&fds_change_unseen, relaxed) &&
			     is_file_transfer(&entry);
	}
	return transfers;
}

void rings_inspect(struct thread *self)
{
	int fd = INT_ARG(self, 0);
	uint32_t submitted = ARG(self, 1);
	struct ring *named = ARG(self, 3) & IORING_ENTER_REGISTERED_RING ? NULL : find(fd);

	/* Such a ring may be older than the first thread, and have operations in progress. */
	if (!named ||
	    (!LOAD(&fds_change_unseen, relaxed) && named->identity != descriptor_identify(fd)))
		descriptors_distrust();
	if (compat_call_of(&self->context)) /* its setup or mapping may have been unseen too */
		rings_note_unseen();
	if (!submitted)
		return;
	early_rings_inspect();
	if (named && inspect(named) < submitted)
		descriptors_distrust();
	for (unsigned i = 0; !named && i < ring_count(); i++)
		inspect(&rings.all[i]);
}
