#include "sched/ids.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "base/memory.h"
#include "base/options.h"
#include "base/text.h"
#include "sched/kernel/keeper.h"

enum { FIRST_BLOCK = FIRST_VIRTUAL_ID / IDS_PER_BLOCK, BLOCKS = ID_LIMIT / IDS_PER_BLOCK };

typedef struct thread *_Atomic id_slot;

static PER_ACTIVATION struct {
	struct lock lock;
	unsigned block_count;
	unsigned cursor; /* goes round the claimed blocks, so that an id is reused late */
	uint16_t claimed[BLOCKS];
	id_slot *_Atomic slots[BLOCKS];
} ids;

/* Runs on the keeper. A claim is an abstract socket name, which the kernel frees at exit or exec.
 * Where sockets are forbidden, starting from the process id keeps neighbours apart. */
static long claim_block(void *unused __attribute__((unused)))
{
	long fd = sys(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	for (unsigned i = 0; i < BLOCKS - FIRST_BLOCK; i++) {
		unsigned block = FIRST_BLOCK + (process_id * 67U + i) % (BLOCKS - FIRST_BLOCK);
		struct sockaddr_un name = { .sun_family = AF_UNIX };
		size_t length = text_format(name.sun_path + 1, sizeof(name.sun_path) - 1,
					    "weft/thread-ids/%u", block);

		if (!LOAD(&ids.slots[block], relaxed) &&
		    sys(SYS_bind, fd, &name, offsetof(struct sockaddr_un, sun_path) + 1 + length) !=
			    -EADDRINUSE)
			return block;
	}
	sys(SYS_close, fd);
	return -EAGAIN;
}

static bool grow_locked(void)
{
	id_slot *slots = pages_map(IDS_PER_BLOCK * sizeof(*slots));
	long block = slots ? keeper_run(claim_block, NULL) : -ENOMEM;

	if (block < 0) {
		if (slots)
			pages_unmap(slots, IDS_PER_BLOCK * sizeof(*slots));
		return false;
	}
	STORE(&ids.slots[block], slots, release);
	ids.cursor = ids.block_count * IDS_PER_BLOCK;
	ids.claimed[ids.block_count++] = block;
	return true;
}

static id_slot *slot_of(pid_t id)
{
	id_slot *slots = LOAD(&ids.slots[id / IDS_PER_BLOCK], acquire);

	return slots ? &slots[id % IDS_PER_BLOCK] : NULL;
}

static pid_t next_id_locked(void)
{
	if (ids.cursor == ids.block_count * IDS_PER_BLOCK)
		ids.cursor = 0;
	unsigned at = ids.cursor++;

	return (pid_t)(ids.claimed[at / IDS_PER_BLOCK] * IDS_PER_BLOCK + at % IDS_PER_BLOCK);
}

bool id_assign(struct thread *t)
{
	pid_t id = 0;

	if (options.max_threads && thread_count() > options.max_threads)
		return false;
	lock(&ids.lock);
	/* A quarter stays free, which bounds the mean length of the search. */
	if (thread_count() < ids.block_count * (IDS_PER_BLOCK / 4 * 3) || grow_locked()) {
		do
			id = next_id_locked();
		while (LOAD(slot_of(id), relaxed));
		STORE(slot_of(id), t, release);
		STORE(&t->id, id, release);
	}
	unlock(&ids.lock);
	return id;
}

void id_release(struct thread *t)
{
	pid_t id = LOAD(&t->id, relaxed);

	lock(&t->lock);
	STORE(&t->id, 0, relaxed);
	unlock(&t->lock);
	if (id != process_id)
		STORE(slot_of(id), NULL, release);
}

struct thread *thread_find(pid_t id)
{
	struct thread *t = NULL;

	if (id == process_id)
		t = main_thread;
	else if (id_is_virtual(id) && slot_of(id))
		t = LOAD(slot_of(id), acquire);
	return t && LOAD(&t->id, acquire) == id ? t : NULL;
}

struct thread *thread_find_locked(pid_t id)
{
	struct thread *t = thread_find(id);

	if (!t)
		return NULL;
	lock(&t->lock);
	if (LOAD(&t->id, relaxed) == id)
		return t;
	unlock(&t->lock);
	return NULL;
}
