/* paths.c - calls on paths, which may lead into the process's part of /proc, or to a FIFO. */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/text.h"
#include "io/fd/hidden.h"
#include "io/headroom.h"
#include "numa/topology.h"
#include "sched/kernel/promote.h"
#include "syscall/file/calls.h"
#include "syscall/file/files.h"
#include "syscall/proc/own_table.h"

struct path_call {
	long args[6];
	long *rest; /* the arguments after the path */
	int directory;
	struct path path;
};

static PER_ACTIVATION struct {
	_Atomic unsigned under_way; /* on carriers */
	_Atomic bool fifo_seen;
} opens CACHE_ALIGNED;

static bool takes_directory(long number)
{
	return number >= SYS_openat; /* the calls that do not are all older */
}

static long begin(struct thread *self, struct path_call *call)
{
	int at = takes_directory(self->call);

	memcpy(call->args, self->context.args, sizeof(call->args));
	call->directory = at ? INT_ARG(self, 0) : AT_FDCWD;
	call->rest = &call->args[at + 1];
	long result = proc_resolve(self, call->directory, POINTER_ARG(self, at), &call->path);

	call->args[at] = (long)call->path.for_kernel;
	return result;
}

/* For the calls that follow a link at the end of their path. */
static void follow_thread_link(struct thread *self, struct path_call *call)
{
	if (call->path.is_thread_link)
		call->args[takes_directory(self->call)] = (long)call->path.rewritten;
}

static long open_flags(struct thread *self, const struct path_call *call)
{
	uint64_t flags = self->call == SYS_creat ? O_CREAT | O_WRONLY : call->rest[0];

	if (self->call == SYS_openat2 && USER_READ(&flags, call->rest[0]))
		return O_PATH;
	return (int)flags;
}

static bool is_fifo(const struct path_call *call)
{
	struct stat status = { 0 };

	sys(SYS_newfstatat, call->directory, call->path.for_kernel, &status, 0);
	return S_ISFIFO(status.st_mode);
}

/* Looking for a FIFO doubles the cost of an open. So that begins only once opens have held up every
 * carrier, which the monitor has had to make up for. */
static long open_once(struct thread *self, struct path_call *call, long flags)
{
	if (flags & (O_NONBLOCK | O_PATH | O_DIRECTORY | O_RDWR) || thread_waits_unaided(self))
		return thread_syscall(self, self->call, call->args);
	if ((LOAD(&opens.fifo_seen, relaxed) ||
	     LOAD(&opens.under_way, relaxed) >= topology.carrier_count) &&
	    is_fifo(call)) {
		STORE(&opens.fifo_seen, true, relaxed);
		return pool_syscall(self, self->call, call->args);
	}
	FETCH(add, &opens.under_way, 1, relaxed);
	long fd = thread_syscall(self, self->call, call->args);

	FETCH(sub, &opens.under_way, 1, relaxed);
	return fd;
}

/* A security label is a kernel thread's, and only that one may write it. */
static bool sets_own_label(struct thread *self, const struct path_call *call, long flags)
{
	return call->path.place.kind == PLACE_LABELS && flags & O_ACCMODE &&
	       call->path.place.id == LOAD(&self->id, relaxed);
}

long call_open(struct thread *self)
{
	struct path_call call;
	long fd = begin(self, &call), flags = open_flags(self, &call);
	unsigned misses = 0;

	if (!fd && unlikely(sets_own_label(self, &call, flags)) &&
	    !(fd = thread_promote(self, COUNT_PROMOTED_SECURITY))) {
		kthread_self()->state.is_unfit = true; /* any later write may change the label */
		fd = begin(self, &call);
	}
	if (fd)
		return fd;
	if (!(flags & O_NOFOLLOW))
		follow_thread_link(self, &call);
	do
		fd = open_once(self, &call, flags);
	while (unlikely(fd == -EMFILE) && headroom_reclaim(self, 0, &misses));
	if (!(flags & O_NOCTTY))
		terminal_may_be_acquired(fd);
	if (fd < 0)
		return fd;
	headroom_admit(self, (int)fd);
	struct descriptor *d = descriptor_peek((int)fd);

	if (d)
		STORE(&d->opened_buffered, !(flags & (O_DIRECT | O_DSYNC)), relaxed);
	proc_set_place((int)fd, call.path.place);
	return fd;
}

/* Programs count their threads by a directory's links, and their descriptors by its size. */
static void correct_status(struct place place, uint32_t *links, uint64_t *size)
{
	uint32_t threads = place.kind == PLACE_THREADS ? 2 + proc_thread_count() : 0;
	uint64_t open_files;

	if (threads)
		USER_WRITE(links, &threads);
	if (place.kind == PLACE_DESCRIPTORS && !proc_table_of(place) &&
	    !USER_READ(&open_files, size) && open_files) {
		open_files -= MIN(hidden_count(), open_files);
		USER_WRITE(size, &open_files);
	}
}

long call_stat(struct thread *self)
{
	struct path_call call;
	long result = begin(self, &call);

	if (result || (result = thread_syscall(self, self->call, call.args)))
		return result;
	struct statx *extended = POINTER_ARG(self, 4);
	struct stat *status = (struct stat *)call.rest[0];
	uint16_t mode = 0;

	if (call.path.place.kind != PLACE_THREADS && call.path.place.kind != PLACE_DESCRIPTORS)
		return 0;
	USER_READ(&mode, self->call == SYS_statx ? (void *)&extended->stx_mode : &status->st_mode);
	if (!S_ISDIR(mode)) /* the link /dev/fd */
		return 0;
	if (self->call == SYS_statx)
		correct_status(call.path.place, &extended->stx_nlink,
			       (uint64_t *)&extended->stx_size);
	else
		correct_status(call.path.place, (uint32_t *)&status->st_nlink,
			       (uint64_t *)&status->st_size);
	return 0;
}

long call_fstat(struct thread *self)
{
	struct stat *status = POINTER_ARG(self, 1);
	long result = call_directly(self);

	if (!result)
		correct_status(descriptor_place(entry_with_place(INT_ARG(self, 0))),
			       (uint32_t *)&status->st_nlink, (uint64_t *)&status->st_size);
	return result;
}

long call_access(struct thread *self)
{
	struct path_call call;
	long result = begin(self, &call);

	return result ? result : thread_syscall(self, self->call, call.args);
}

static bool has_stand_in(struct place place)
{
	return place.id && place.id != process_id &&
	       (place.kind == PLACE_THREAD || place.kind >= PLACE_DESCRIPTORS);
}

static long read_link_to_thread(struct thread *self, struct path_call *call)
{
	char target[2 * SHORT_PATH_BYTES] = "";
	void *buffer = (void *)call->rest[0];
	size_t size = (int)call->rest[1];

	call->rest[0] = (long)target;
	call->rest[1] = SHORT_PATH_BYTES - 1;
	long result = thread_syscall(self, self->call, call->args);

	if (result < 0)
		return result;
	size_t length = proc_correct_name(call->path.target, target);

	return user_copy(buffer, target, MIN(size, length)) ?: (long)MIN(size, length);
}

long call_getcwd(struct thread *self)
{
	struct place place = proc_known_working_place();
	char name[2 * SHORT_PATH_BYTES] = "";

	if (likely(!has_stand_in(place)) || sys(SYS_getcwd, name, SHORT_PATH_BYTES) < 0)
		return call_directly(self);
	size_t size = proc_correct_name(place, name) + 1;

	if (size > (size_t)ARG(self, 1))
		return -ERANGE;
	return user_copy(POINTER_ARG(self, 0), name, size) ?: (long)size;
}

long call_readlink(struct thread *self)
{
	struct path_call call;
	long result = begin(self, &call);
	char target[32];

	if (!result && unlikely(has_stand_in(call.path.target)) && (int)call.rest[1] > 0)
		return read_link_to_thread(self, &call);
	if (result || !call.path.is_thread_link || (int)call.rest[1] <= 0)
		return result ? result : thread_syscall(self, self->call, call.args);
	long length =
		(long)text_format(target, sizeof(target), "%d/task/%d", proc_shown_id(process_id),
				  proc_shown_id(call.path.place.id));

	length = MIN(length, (int)call.rest[1]);
	return user_copy((void *)call.rest[0], target, length) ? -EFAULT : length;
}

long call_chdir(struct thread *self)
{
	struct path_call call = { .args = { ARG(self, 0) } };
	long result = 0;

	if (self->call == SYS_fchdir)
		call.path.place = descriptor_place(entry_with_place(INT_ARG(self, 0)));
	else
		result = begin(self, &call);
	follow_thread_link(self, &call);
	if (result || (result = thread_syscall(self, self->call, call.args)))
		return result;
	/* Links may have led anywhere, so the kernel is asked unless it would name a stand-in. */
	proc_set_working_place(call.path.place.kind == PLACE_THREAD ? call.path.place :
								      (struct place){ 0 });
	return 0;
}
