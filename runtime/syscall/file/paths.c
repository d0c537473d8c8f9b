/* paths.c - calls on paths, which may lead into the process's part of /proc, or to a FIFO. */
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/stat.h>

#include "base/text.h"
#include "io/fd/hidden.h"
#include "io/headroom.h"
#include "io/reopening.h"
#include "numa/topology.h"
#include "sched/kernel/ids.h"
#include "sched/kernel/promote.h"
#include "syscall/file/calls.h"
#include "syscall/file/files.h"
#include "syscall/proc/own_table.h"

struct path_call {
	long args[6];
	long *rest; /* the arguments after the path */
	int directory;
	long flags;   /* of an open */
	unsigned how; /* for proc_retrace() */
	struct glance opened;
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

static bool opens_file(long number)
{
	return number == SYS_open || number == SYS_openat || number == SYS_openat2 ||
	       number == SYS_creat;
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

typedef long attempt(struct thread *self, struct path_call *call);

static long attempt_plainly(struct thread *self, struct path_call *call)
{
	return thread_syscall(self, self->call, call->args);
}

/* After an attempt. `is_on_proc`: what it has found may be in a mount of /proc. */
static bool must_retrace(const struct path_call *call, bool is_on_proc)
{
	return unlikely(is_on_proc || call->path.is_doubtful) &&
	       call->path.place.kind == PLACE_ELSEWHERE;
}

/* The kernel finds nothing by a virtual id, and no hidden descriptor is of these types. */
static void note_found(struct path_call *call, mode_t mode)
{
	if (S_ISREG(mode) || S_ISDIR(mode))
		call->path.is_doubtful = false;
}

/* Follows the path again, and repeats the attempt that gave `result` if that went astray. */
static OUT_OF_LINE long retrace(struct thread *self, struct path_call *call, attempt *again,
				long result)
{
	char other[PATH_MAX];
	int at = takes_directory(self->call);
	long length = proc_retrace(self, call->directory, POINTER_ARG(self, at), call->how,
				   &call->path, other);
	bool has_file = result >= 0 && opens_file(self->call);

	/* A stand-in leads to the same file outside /proc, and a close would drop record locks. */
	if (!length || (has_file && !call->opened.is_on_proc && length != -ENOENT) ||
	    (length > 0 && call->path.for_kernel == call->path.rewritten &&
	     !memcmp(other, call->path.rewritten,
		     MIN((size_t)length + 1, sizeof(call->path.rewritten)))))
		return result;
	if (has_file)
		sys(SYS_close, result);
	if (length < 0)
		return length;
	long first = call->args[at];

	call->args[at] = (long)other;
	result = again(self, call);
	call->args[at] = first;
	return result;
}

static void read_open_flags(struct thread *self, struct path_call *call)
{
	struct open_how how = { .flags = self->call == SYS_creat ? O_CREAT | O_WRONLY :
								   call->rest[0] };

	if (self->call == SYS_openat2 && USER_READ(&how, call->rest[0]))
		how = (struct open_how){ .flags = O_PATH };
	call->flags = (int)how.flags;
	call->how = (how.flags & O_NOFOLLOW ? 0 : PATH_FOLLOWS) |
		    (how.resolve & RESOLVE_IN_ROOT ? PATH_IS_ROOTED : 0);
}

static bool is_fifo(const struct path_call *call)
{
	struct stat status = { 0 };

	sys(SYS_newfstatat, call->directory, call->rest[-1], &status, 0);
	return S_ISFIFO(status.st_mode);
}

/* Looking for a FIFO doubles the cost of an open. So that begins only once opens have held up every
 * carrier, which the monitor has had to make up for. */
static long open_once(struct thread *self, struct path_call *call)
{
	if (call->flags & (O_NONBLOCK | O_PATH | O_DIRECTORY | O_RDWR) ||
	    thread_waits_unaided(self))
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

static long attempt_open(struct thread *self, struct path_call *call)
{
	unsigned misses = 0;
	long fd;

	do {
		taking_begin(self, TAKES_FIRST);
		fd = open_once(self, call);
		taking_end(self);
	} while (unlikely(fd == -EMFILE) && headroom_reclaim(self, 0, &misses));
	return fd;
}

/* The glance takes the place of the one that the file's first transfer would need. */
static long open_path(struct thread *self, struct path_call *call)
{
	long fd = begin(self, call);

	if (fd)
		return fd;
	read_open_flags(self, call);
	if (call->how & PATH_FOLLOWS)
		follow_thread_link(self, call);
	fd = attempt_open(self, call);
	call->opened = fd < 0 ? (struct glance){ 0 } : file_glance((int)fd, "", AT_EMPTY_PATH);
	note_found(call, call->opened.mode);
	return must_retrace(call, call->opened.is_on_proc) ? retrace(self, call, attempt_open, fd) :
							     fd;
}

/* A security label is a kernel thread's, and only that one may write it. */
static bool sets_own_label(struct thread *self, const struct path_call *call)
{
	return call->path.place.kind == PLACE_LABELS && call->flags & O_ACCMODE &&
	       call->path.place.id == LOAD(&self->id, relaxed);
}

static long reopen_promoted(struct thread *self, struct path_call *call, long fd)
{
	sys(SYS_close, fd);
	long result = thread_promote(self, COUNT_PROMOTED_SECURITY);

	if (result)
		return result;
	kthread_self()->state.is_unfit = true; /* any later write may change the label */
	return open_path(self, call);
}

long call_open(struct thread *self)
{
	struct path_call call;
	long fd = open_path(self, &call);

	if (fd >= 0 && unlikely(sets_own_label(self, &call)))
		fd = reopen_promoted(self, &call, fd);
	if (fd < 0)
		return fd;
	if (!(call.flags & O_NOCTTY))
		terminal_may_be_acquired(fd);
	headroom_admit(self, (int)fd);
	if (S_ISREG(call.opened.mode) && !(call.flags & O_PATH))
		descriptor_created((int)fd, call.flags & (O_DIRECT | O_DSYNC) ?
						    KIND_SYNCHRONOUS_FILE :
						    KIND_FILE);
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

/* By what the thread's call has stored. */
static bool status_is_on_proc(struct thread *self, const struct path_call *call)
{
	struct statx *extended = POINTER_ARG(self, 4);
	struct stat *status = (struct stat *)call->rest[0];

	if (self->call == SYS_statx)
		return may_be_on_proc(user_load32(&extended->stx_dev_major),
				      user_load32(&extended->stx_blksize));
	return may_be_on_proc(device_major(user_load32((uint32_t *)&status->st_dev)),
			      user_load32((uint32_t *)&status->st_blksize));
}

static mode_t stored_mode(struct thread *self, const struct path_call *call)
{
	struct statx *extended = POINTER_ARG(self, 4);
	struct stat *status = (struct stat *)call->rest[0];
	uint16_t mode = 0;

	USER_READ(&mode, self->call == SYS_statx ? (void *)&extended->stx_mode : &status->st_mode);
	return mode;
}

/* For the calls that take AT_SYMLINK_NOFOLLOW, or mean it. */
static unsigned following(struct thread *self)
{
	bool has_flags = self->call == SYS_newfstatat || self->call == SYS_faccessat2;
	long flags = self->call == SYS_statx ? ARG(self, 2) : has_flags ? ARG(self, 3) : 0;

	return self->call == SYS_lstat || flags & AT_SYMLINK_NOFOLLOW ? 0 : PATH_FOLLOWS;
}

long call_stat(struct thread *self)
{
	struct path_call call;
	long result = begin(self, &call);

	if (result)
		return result;
	call.how = following(self);
	result = attempt_plainly(self, &call);
	if (unlikely(call.path.is_doubtful) && !result)
		note_found(&call, stored_mode(self, &call));
	if (must_retrace(&call, !result && status_is_on_proc(self, &call)))
		result = retrace(self, &call, attempt_plainly, result);
	if (result)
		return result;
	struct statx *extended = POINTER_ARG(self, 4);
	struct stat *status = (struct stat *)call.rest[0];

	if (call.path.place.kind != PLACE_THREADS && call.path.place.kind != PLACE_DESCRIPTORS)
		return 0;
	if (!S_ISDIR(stored_mode(self, &call))) /* the link /dev/fd */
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

	if (result)
		return result;
	call.how = following(self);
	result = attempt_plainly(self, &call);
	return must_retrace(&call, false) ? retrace(self, &call, attempt_plainly, result) : result;
}

long call_symlink(struct thread *self)
{
	proc_note_link(POINTER_ARG(self, 0));
	return call_directly(self);
}

static bool has_stand_in(struct place place)
{
	return place.id && place.id != process_id &&
	       (place.kind == PLACE_THREAD || place.kind >= PLACE_DESCRIPTORS);
}

static OUT_OF_LINE long get_thread_directory(struct thread *self, struct place place)
{
	char name[PATH_MAX + ID_BYTES] = "";

	/* A thread may have a working directory of its own. */
	if (!file_glance(AT_FDCWD, "", AT_EMPTY_PATH).is_on_proc ||
	    sys(SYS_getcwd, name, PATH_MAX) < 0)
		return call_directly(self);
	size_t size = proc_correct_name(place, name) + 1;

	if (size > (size_t)ARG(self, 1))
		return -ERANGE;
	return user_copy(POINTER_ARG(self, 0), name, size) ?: (long)size;
}

long call_getcwd(struct thread *self)
{
	struct place place = proc_known_working_place();

	return unlikely(has_stand_in(place)) ? get_thread_directory(self, place) :
					       call_directly(self);
}

/* Could a link's text name a kernel thread, as thread-self does, or a file of one? */
static bool may_name_kthread(const char *text)
{
	for (const char *at = text; *at; at++) {
		const char *end = at + 1;
		uint64_t number;

		if (*at == '/' && text_number(&end, 10, &number) && (!*end || *end == '/') &&
		    number < FIRST_VIRTUAL_ID && kthread_find((pid_t)number))
			return true;
	}
	return false;
}

static long attempt_readlink(struct thread *self, struct path_call *call)
{
	char *text = (char *)call->rest[0];
	long length = attempt_plainly(self, call);

	text[MAX(length, 0)] = '\0';
	return length;
}

/* The text is read whole, and the program gets it only once it is right. */
static long read_link(struct thread *self, struct path_call *call, char *text)
{
	call->rest[0] = (long)text;
	call->rest[1] = PATH_MAX;
	call->how = 0;
	long length = attempt_readlink(self, call);

	if (must_retrace(call, may_name_kthread(text)))
		length = retrace(self, call, attempt_readlink, length);
	struct place place = call->path.place;

	if (length >= 0 && call->path.is_thread_link)
		return (long)text_format(text, PATH_MAX, "%d/task/%d",
					 proc_shown_id(place, process_id),
					 proc_shown_id(place, place.id));
	/* A thread may have a working directory of its own. */
	if (length >= 0 && has_stand_in(call->path.target) &&
	    file_glance(AT_FDCWD, text, 0).is_on_proc)
		return (long)proc_correct_name(call->path.target, text);
	return length;
}

long call_readlink(struct thread *self)
{
	struct path_call call;
	long length = begin(self, &call), buffer = call.rest[0], size = (int)call.rest[1];

	if (length || size <= 0)
		return length ? length : attempt_plainly(self, &call);
	char text[PATH_MAX + ID_BYTES];

	length = MIN(read_link(self, &call, text), size);
	return length < 0 ? length : user_copy((void *)buffer, text, length) ?: length;
}

static long attempt_chdir(struct thread *self, struct path_call *call)
{
	long result = attempt_plainly(self, call);

	if (!result)
		proc_set_working_place(call->path.place);
	return result;
}

long call_chdir(struct thread *self)
{
	enum { NOT_TRIED = 1 };
	struct path_call call = { .args = { ARG(self, 0) }, .how = PATH_FOLLOWS };

	if (self->call == SYS_fchdir) {
		call.path.place = proc_place_of(self, INT_ARG(self, 0));
		return attempt_chdir(self, &call);
	}
	long result = begin(self, &call);

	if (result)
		return result;
	follow_thread_link(self, &call);
	/* It looks first, since a relative path would lead elsewhere the second time. */
	if (must_retrace(&call, file_glance(AT_FDCWD, (char *)call.args[0], 0).is_on_proc) &&
	    (result = retrace(self, &call, attempt_chdir, NOT_TRIED)) != NOT_TRIED)
		return result;
	return attempt_chdir(self, &call);
}
