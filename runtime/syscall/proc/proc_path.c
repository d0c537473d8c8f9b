/* proc_path.c - follows a path by its words alone, as far as it stays in the places of interest. */
#include <fcntl.h>

#include "arch/user.h"
#include "base/text.h"
#include "io/fd/hidden.h"
#include "sched/carrier.h"
#include "sched/kernel/ids.h"
#include "sched/kernel/promote.h"
#include "sched/kernel/roster.h"
#include "syscall/proc/own_table.h"

static const struct {
	enum place_kind from, to;
	const char *name;
} steps[] = {
	{ PLACE_ROOT, PLACE_PROC, "proc" },
	{ PLACE_ROOT, PLACE_DEV, "dev" },
	{ PLACE_DEV, PLACE_DESCRIPTORS, "fd" },
	{ PLACE_PROC, PLACE_PROCESS, "self" },
	{ PLACE_PROC, PLACE_ROOT, ".." },
	{ PLACE_PROCESS, PLACE_PROC, ".." },
	{ PLACE_PROCESS, PLACE_THREADS, "task" },
	{ PLACE_PROCESS, PLACE_DESCRIPTORS, "fd" },
	{ PLACE_PROCESS, PLACE_DESCRIPTORS, "fdinfo" },
	{ PLACE_PROCESS, PLACE_LABELS, "attr" },
	{ PLACE_PROCESS, PLACE_NAME, "comm" },
	{ PLACE_PROCESS, PLACE_PROCESS_STAT, "stat" },
	{ PLACE_PROCESS, PLACE_STATUS, "status" },
	{ PLACE_THREADS, PLACE_PROCESS, ".." },
	{ PLACE_THREAD, PLACE_THREADS, ".." },
	{ PLACE_THREAD, PLACE_THREADS, "task" }, /* under /proc/ID */
	{ PLACE_THREAD, PLACE_DESCRIPTORS, "fd" },
	{ PLACE_THREAD, PLACE_DESCRIPTORS, "fdinfo" },
	{ PLACE_THREAD, PLACE_LABELS, "attr" },
	{ PLACE_THREAD, PLACE_NAME, "comm" },
	{ PLACE_THREAD, PLACE_STAT, "stat" },
	{ PLACE_THREAD, PLACE_STATUS, "status" },
	{ PLACE_THREAD, PLACE_SCHEDSTAT, "schedstat" },
};

static PER_ACTIVATION _Atomic uint64_t working_place;

struct place proc_known_working_place(void)
{
	uint64_t packed = LOAD(&working_place, relaxed);

	return (struct place){ (uint32_t)packed, (pid_t)(packed >> 32) };
}

static bool is_word(const char *text, const char *word)
{
	const char *rest = text_after(text, word);

	return rest && (!*rest || *rest == '/');
}

/* The word's value, or -1 unless it is a number as /proc writes them. */
static int number_in(const char *word)
{
	uint64_t value;

	if ((word[0] == '0' && !is_word(word, "0")) || !text_number(&word, 10, &value))
		return -1;
	return is_word(word, "") && value <= INT32_MAX ? (int)value : -1;
}

/* How /proc numbers the caller. It may belong to an outer PID namespace. */
struct shown {
	pid_t process, kthread;
};

static long read_shown(void *data)
{
	struct shown *shown = data;
	char link[32] = "";
	const char *at = link;
	uint64_t process, kthread;

	*shown = (struct shown){ process_id, LOAD(&kthread_self()->tid, relaxed) };
	sys_readlink("/proc/thread-self", link, sizeof(link) - 1);
	if (text_number(&at, 10, &process) && (at = text_after(at, "/task/")) &&
	    text_number(&at, 10, &kthread))
		*shown = (struct shown){ (pid_t)process, (pid_t)kthread };
	return 0;
}

static bool is_outer(struct shown own)
{
	return own.process != process_id || own.kthread != LOAD(&kthread_self()->tid, relaxed);
}

pid_t proc_shown_id(pid_t id)
{
	struct shown own = { id, 0 };

	if (id == process_id)
		read_shown(&own);
	return own.process;
}

/* The number of the directory that serves for this thread's, or 0 if there is no such thread. */
static pid_t stand_in_for(pid_t id, struct shown own)
{
	struct thread *t = thread_find(id);

	if (!t || id == process_id)
		return id == process_id ? own.process : 0;
	struct shown other = { 0, thread_stand_in(t) };
	struct kthread *k = is_outer(own) ? kthread_first() : NULL;

	while (k && LOAD(&k->tid, relaxed) != other.kthread)
		k = k->next;
	if (k)
		kthread_run_on(k, read_shown, &other);
	return other.kthread;
}

/* The thread that a directory's number stands for, if it is of this process. */
static pid_t id_shown_as(int number, enum place_kind from, struct shown own)
{
	if (number == own.process)
		return process_id;
	if (is_outer(own))
		return number >= FIRST_VIRTUAL_ID ? number : 0;
	/* glibc uses the kernel's id during a wait for a shared lock. */
	return from == PLACE_THREADS ? promoted_id_for(number) : number;
}

static struct place step_by_name(struct place from, const char *word)
{
	if (is_word(word, ".") || (from.kind == PLACE_LABELS && !is_word(word, "..")))
		return from;
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		if (steps[i].from == from.kind && is_word(word, steps[i].name))
			return (struct place){ steps[i].to,
					       from.kind == PLACE_THREAD ? from.id : process_id };
	return (struct place){ PLACE_ELSEWHERE, 0 };
}

const struct lineage *proc_table_of(struct place folder)
{
	struct thread *t = folder.id == process_id ? main_thread : thread_find(folder.id);
	struct kthread *k = t ? LOAD(&t->place.own_kthread, acquire) : NULL;

	return k ? k->own_descriptors : NULL;
}

/* Takes one word. Writes what replaces it, if anything, and returns that length or -ENOENT. */
static long step(struct thread *self, struct place *place, const char *word, char *replacement)
{
	enum { MOST_BYTES = 32 };
	int number = number_in(word);
	enum place_kind from = place->kind;
	bool is_link = from == PLACE_PROC && is_word(word, "thread-self");
	struct shown own;

	if (from == PLACE_DESCRIPTORS && hidden_look_up(number) && !proc_table_of(*place))
		return -ENOENT;
	*place = step_by_name(*place, word);
	if (!is_link && (number < 0 || (from != PLACE_PROC && from != PLACE_THREADS)))
		return 0;
	read_shown(&own);
	pid_t id = is_link ? LOAD(&self->id, relaxed) : id_shown_as(number, from, own);
	pid_t stand_in = stand_in_for(id, own);

	if (from == PLACE_PROC && id == process_id && !is_link) {
		*place = (struct place){ PLACE_PROCESS, process_id };
	} else if (stand_in) {
		*place = (struct place){ PLACE_THREAD, id };
		return (long)text_format(replacement, MOST_BYTES, "%s%d",
					 is_link ? "self/task/" : "", stand_in);
	}
	return 0;
}

static struct place target_of(struct place from, const char *word)
{
	if (from.kind == PLACE_DESCRIPTORS && !proc_table_of(from))
		return descriptor_place(descriptor_peek_shared(number_in(word)));
	if (from.kind == PLACE_DESCRIPTORS &&
	    proc_table_of(from) == kthread_self()->own_descriptors)
		return descriptor_place(own_table_find(number_in(word)));
	return (from.kind == PLACE_PROCESS || from.kind == PLACE_THREAD) && is_word(word, "cwd") ?
		       proc_known_working_place() :
		       (struct place){ 0 };
}

/* Nothing grows to four times its length, so it fits in `rewritten`. */
static long walk(struct thread *self, struct place start, const char *name, struct path *path)
{
	char *out = path->rewritten;

	path->place = start;
	while (*name && path->place.kind != PLACE_ELSEWHERE) {
		if (*name == '/') {
			*out++ = *name++;
			continue;
		}
		path->is_thread_link =
			path->place.kind == PLACE_PROC && !memcmp(name, "thread-self", 12);
		path->target = target_of(path->place, name);
		long replaced = step(self, &path->place, name, out);

		if (replaced < 0)
			return replaced;
		if (replaced && !path->is_thread_link)
			path->for_kernel = path->rewritten;
		for (out += replaced; *name && *name != '/'; name++)
			if (!replaced)
				*out++ = *name;
	}
	memcpy(out, name, strlen(name) + 1);
	if (*name)
		path->target = (struct place){ 0 };
	return 0;
}

/* False if the name is too long or cannot be read; the kernel will see to that. */
static bool read_name(char buffer[SHORT_PATH_BYTES], const char *name)
{
	for (size_t have = 0; have < SHORT_PATH_BYTES;) {
		size_t size = MIN(SHORT_PATH_BYTES - have,
				  PAGE_BYTES - (uintptr_t)(name + have) % PAGE_BYTES);

		if (user_copy(buffer + have, name + have, size))
			return false;
		for (; size; size--)
			if (!buffer[have++])
				return true;
	}
	return false;
}

/* Where the kernel says that a directory is. `length` is its answer. */
static struct place locate(struct thread *self, char *name, long length)
{
	struct path path = { .place = { PLACE_ELSEWHERE, 0 } };

	if (length > 0 && length < SHORT_PATH_BYTES && name[0] == '/') {
		name[length] = '\0';
		walk(self, (struct place){ PLACE_ROOT, 0 }, name, &path);
	}
	return path.place;
}

static struct place place_of_working_directory(struct thread *self)
{
	uint64_t packed = LOAD(&working_place, relaxed);
	char name[SHORT_PATH_BYTES + 16] = "";

	if (packed)
		return proc_known_working_place();
	struct place place = locate(self, name, sys(SYS_getcwd, name, SHORT_PATH_BYTES));

	CAS(&working_place, &packed, place_pack(place));
	return place;
}

struct place proc_place_of(struct thread *self, int fd)
{
	if (fd == AT_FDCWD)
		return place_of_working_directory(self);
	struct descriptor *d = descriptor_at(fd);
	struct place place = descriptor_place(d ?: own_table_find(fd));

	if (place.kind != PLACE_UNKNOWN)
		return place;
	/* It was opened before activation, or has come from elsewhere. */
	char link[48], name[SHORT_PATH_BYTES + 16] = "";

	text_format(link, sizeof(link), "/proc/thread-self/fd/%d", fd);
	place = locate(self, name, sys_readlink(link, name, SHORT_PATH_BYTES));
	if (d && name[0] && place.kind < PLACE_NAME)
		STORE(&d->place, place_pack(place), relaxed);
	return place;
}

long proc_resolve(struct thread *self, int directory, const char *name, struct path *path)
{
	char words[SHORT_PATH_BYTES + 16];

	path->for_kernel = name;
	path->place = (struct place){ PLACE_ELSEWHERE, 0 };
	path->is_thread_link = false;
	path->target = (struct place){ 0 };
	bool is_short = read_name(words, name);

	if (is_short && words[0] == '/')
		return walk(self, (struct place){ PLACE_ROOT, 0 }, words, path);
	if (descriptor_is_hidden(directory))
		return -EBADF;
	if (!is_short)
		return 0;
	if (words[0])
		return walk(self, proc_place_of(self, directory), words, path);
	path->place = descriptor_place(entry_with_place(directory));
	return 0;
}

void proc_set_place(int fd, struct place place)
{
	struct descriptor *d = descriptor_at(fd);

	if (unlikely(kthread_self()->own_descriptors))
		own_table_set_place(fd, place);
	if (!d)
		return;
	if (place.kind >= PLACE_NAME)
		descriptor_created(fd, KIND_THREAD_FILE);
	STORE(&d->place, place_pack(place), relaxed);
}

static void import_place(int fd)
{
	struct place place = proc_place_of(main_thread, fd);

	if (place.kind >= PLACE_NAME)
		proc_set_place(fd, place);
}

void proc_import(void)
{
	if (proc_files_were_open)
		descriptors_visit_open(import_place);
}

void proc_copy_place(int from, int to)
{
	struct place place = descriptor_place(entry_with_place(from));

	if (place.kind != PLACE_UNKNOWN)
		proc_set_place(to, place);
}

void proc_set_working_place(struct place place)
{
	STORE(&working_place, place_pack(place), relaxed);
}

size_t proc_correct_name(struct place place, char *name)
{
	char *number = NULL, rest[SHORT_PATH_BYTES];

	for (char *at = name; *at; at++)
		if (*at == '/' && number_in(at + 1) > 0)
			number = at + 1;
	if (!number || !text_after(name, "/proc/")) /* a thread may have a directory of its own */
		return strlen(name);
	const char *end = number;

	text_number(&end, 10, &(uint64_t){ 0 });
	text_format(rest, sizeof(rest), "%s", end);
	return number - name + text_format(number, SHORT_PATH_BYTES, "%d%s", place.id, rest);
}
