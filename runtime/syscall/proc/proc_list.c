/* proc_list.c - the listings of /proc/self/task, fd and fdinfo. */
#include <dirent.h>
#include <unistd.h>

#include "base/text.h"
#include "io/fd/hidden.h"
#include "syscall/proc/birth_order.h"
#include "syscall/proc/calls.h"
#include "syscall/proc/proc.h"

/* Both calls' entries start so. The type follows in getdents64, and ends the entry in getdents. */
struct entry {
	uint64_t inode;
	int64_t next;
	uint16_t length;
	char rest[22];
};

/* Positions in the listing of threads: the dots, the main thread, then the others by rank. */
enum { AT_DOT, AT_DOTS, AT_MAIN, AT_FIRST_RANK };

struct listing {
	struct thread *self;
	size_t used;
	int64_t position;
	long error;
};

static size_t name_offset(const struct thread *self)
{
	return self->call == SYS_getdents64;
}

/* False if the buffer is full. An entry before the present position counts as added. */
static bool add_entry(struct listing *list, int64_t position, const char *name, uint64_t inode)
{
	struct entry entry = { .inode = inode, .next = position + 1 };
	size_t length = ALIGN_UP(offsetof(struct entry, rest) + strlen(name) + 2, sizeof(long));
	size_t type_at = name_offset(list->self) ? 0 : length - offsetof(struct entry, rest) - 1;

	if (position < list->position)
		return true;
	entry.length = length;
	entry.rest[type_at] = DT_DIR;
	memcpy(entry.rest + name_offset(list->self), name, strlen(name));
	if (list->used + length > (unsigned)ARG(list->self, 2))
		list->error = -EINVAL;
	else
		list->error = user_copy(POINTER_ARG(list->self, 1) + list->used, &entry, length);
	if (list->error)
		return false;
	list->used += length;
	list->position = entry.next;
	return true;
}

static bool add_id(struct listing *list, int64_t position, pid_t id)
{
	char name[16];

	text_format(name, sizeof(name), "%d", id);
	return add_entry(list, position, name, id);
}

/* False if the buffer is full. */
static bool add_ranked(struct listing *list)
{
	int64_t rank = list->position - AT_FIRST_RANK;

	for (pid_t id; (id = birth_order_find(&rank)); rank++)
		if (!add_id(list, AT_FIRST_RANK + rank, id))
			return false;
	return true;
}

/* The position is kept as the directory's real offset, where lseek and duplicates find it. */
static long list_threads(struct thread *self, struct place place)
{
	struct listing list = { self, .position = sys(SYS_lseek, ARG(self, 0), 0, SEEK_CUR) };

	if (list.position < 0)
		return list.position;
	if (add_entry(&list, AT_DOT, ".", 1) && add_entry(&list, AT_DOTS, "..", 2) &&
	    add_id(&list, AT_MAIN, proc_shown_id(place, process_id)) && add_ranked(&list) &&
	    !(list.error = birth_order_update()))
		add_ranked(&list);
	sys(SYS_lseek, ARG(self, 0), list.position, SEEK_SET);
	return list.used ? (long)list.used : list.error;
}

unsigned proc_thread_count(void)
{
	/* The main thread stays listed after it has left. */
	return threads_alive() + !LOAD(&main_thread->id, relaxed);
}

/* Returns the length of what is kept. */
static long drop_hidden(struct thread *self, long length)
{
	char *buffer = POINTER_ARG(self, 1);
	long kept = 0;

	for (long at = 0; at < length;) {
		struct entry entry = { 0 };
		const char *name = entry.rest + name_offset(self);
		uint64_t fd;

		if (user_copy(&entry, buffer + at, MIN(sizeof(entry), (size_t)(length - at))) ||
		    !entry.length || entry.length > sizeof(entry))
			return -EFAULT;
		at += entry.length;
		if (text_number(&name, 10, &fd) && hidden_look_up((int)fd))
			continue;
		user_copy(buffer + kept, &entry, entry.length);
		kept += entry.length;
	}
	return kept;
}

long call_getdents(struct thread *self)
{
	struct place place = proc_place_of(self, MAX(INT_ARG(self, 0), -1));

	if (place.kind == PLACE_THREADS)
		return list_threads(self, place);
	for (;;) {
		long length = call_directly(self);

		if (place.kind != PLACE_DESCRIPTORS || length <= 0 || proc_table_of(place) ||
		    (length = drop_hidden(self, length)))
			return length;
	}
}
