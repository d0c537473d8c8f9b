/* proc_path.c - follows a path by its words alone, as far as it stays in the places of interest. */
#include <fcntl.h>
#include <limits.h>

#include "arch/user.h"
#include "io/fd/hidden.h"
#include "sched/carrier.h"
#include "sched/kernel/ids.h"
#include "sched/kernel/promote.h"
#include "sched/kernel/roster.h"
#include "syscall/proc/own_table.h"
#include "syscall/proc/walk.h"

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
/* Set for good once the program makes a symbolic link that names a thread or a hidden fd. */
static PER_ACTIVATION _Atomic bool links_are_doubtful;

struct place proc_known_working_place(void)
{
	return place_unpack(LOAD(&working_place, relaxed));
}

int number_in(const char *word)
{
	uint64_t value;

	if ((word[0] == '0' && !is_word(word, "0")) || !text_number(&word, 10, &value))
		return -1;
	return is_word(word, "") && value <= INT32_MAX ? (int)value : -1;
}

/* True if the link has answered. */
static long read_shown(void *data)
{
	struct shown *shown = data;
	char text[32] = "";
	const char *at = text;
	uint64_t process = 0, kthread = 0;

	read_link_at(shown->directory, shown->link ?: "/proc/thread-self", text, sizeof(text) - 1);
	bool answers = text_number(&at, 10, &process) && (at = text_after(at, "/task/")) &&
		       text_number(&at, 10, &kthread);

	shown->process = answers ? (pid_t)process : process_id;
	shown->kthread = answers ? (pid_t)kthread : LOAD(&kthread_self()->tid, relaxed);
	return answers;
}

struct shown shown_by(int directory, const char *link, bool *answers)
{
	struct shown own = { .directory = directory, .link = link };

	*answers = read_shown(&own);
	return own;
}

/* For a walk that is at the top of its mount, or among the threads. */
static struct shown shown_at(const struct walk *walk, struct place from)
{
	struct shown own = { .directory = walk->directory,
			     .link = from.shown_pid ? walk->begin : NULL };

	text_format(walk->out, STEP_BYTES, "%sthread-self",
		    from.kind == PLACE_PROC ? "" : "../../");
	read_shown(&own);
	return own;
}

static bool is_outer(struct shown own)
{
	return own.process != process_id || own.kthread != LOAD(&kthread_self()->tid, relaxed);
}

pid_t proc_shown_id(struct place place, pid_t id)
{
	if (id != process_id)
		return id;
	return place.shown_pid ?: shown_by(AT_FDCWD, NULL, &(bool){ false }).process;
}

/* The number of the directory that serves for this thread's, or 0 if there is no such thread. */
static pid_t stand_in_for(pid_t id, struct shown own)
{
	struct thread *t = thread_find(id);

	if (!t || id == process_id)
		return id == process_id ? own.process : 0;
	pid_t stand_in = thread_stand_in(t);
	struct kthread *k = is_outer(own) ? kthread_find(stand_in) : NULL;

	return k && kthread_run_on(k, read_shown, &own) > 0 ? own.kthread : stand_in;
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
					       from.kind == PLACE_THREAD ? from.id : process_id,
					       from.shown_pid };
	return (struct place){ .kind = PLACE_ELSEWHERE };
}

const struct lineage *proc_table_of(struct place folder)
{
	struct thread *t = folder.id == process_id ? main_thread : thread_find(folder.id);
	struct kthread *k = t ? LOAD(&t->place.own_kthread, acquire) : NULL;

	return k ? k->own_descriptors : NULL;
}

long walk_step(struct walk *walk, const char *word)
{
	int number = number_in(word);
	struct place from = walk->place;
	bool is_link = from.kind == PLACE_PROC && is_word(word, "thread-self");

	if (from.kind == PLACE_DESCRIPTORS && hidden_look_up(number) && !proc_table_of(from))
		return -ENOENT;
	walk->place = step_by_name(from, word);
	if (!is_link && (number < 0 || (from.kind != PLACE_PROC && from.kind != PLACE_THREADS)))
		return 0;
	struct shown own = shown_at(walk, from);
	pid_t id = is_link ? LOAD(&walk->self->id, relaxed) : id_shown_as(number, from.kind, own);
	pid_t stand_in = stand_in_for(id, own);

	if (from.kind == PLACE_PROC && id == process_id && !is_link) {
		walk->place = (struct place){ PLACE_PROCESS, process_id, from.shown_pid };
	} else if (stand_in) {
		walk->place = (struct place){ PLACE_THREAD, id, from.shown_pid };
		return (long)text_format(walk->out, STEP_BYTES, "%s%d", is_link ? "self/task/" : "",
					 stand_in);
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

/* Nothing grows to four times its length, so it fits in `rewritten`, with room for a step. */
static long follow_words(struct thread *self, int directory, struct place start, const char *name,
			 struct path *path)
{
	struct walk walk = { self, directory, path->rewritten, path->rewritten, start };

	while (*name && walk.place.kind != PLACE_ELSEWHERE) {
		if (*name == '/') {
			*walk.out++ = *name++;
			continue;
		}
		path->is_thread_link =
			walk.place.kind == PLACE_PROC && !memcmp(name, "thread-self", 12);
		path->target = target_of(walk.place, name);
		long replaced = walk_step(&walk, name);

		if (replaced < 0)
			return replaced;
		if (replaced && !path->is_thread_link)
			path->for_kernel = path->rewritten;
		for (walk.out += replaced; *name && *name != '/'; name++)
			if (!replaced)
				*walk.out++ = *name;
	}
	path->place = walk.place;
	memcpy(walk.out, name, strlen(name) + 1);
	if (*name)
		path->target = (struct place){ 0 };
	return 0;
}

bool read_name(char *buffer, size_t size, const char *name)
{
	for (size_t have = 0; have < size;) {
		size_t piece = MIN(MIN(size - have, SHORT_PATH_BYTES),
				   PAGE_BYTES - (uintptr_t)(name + have) % PAGE_BYTES);

		if (user_copy(buffer + have, name + have, piece))
			return false;
		for (; piece; piece--)
			if (!buffer[have++])
				return true;
	}
	return false;
}

/* Is a word the number of a virtual thread, or of a hidden fd? */
static bool has_own_number(const char *name)
{
	for (const char *at = name; *at; at++) {
		if ((unsigned char)(*at - '0') > 9 || (at != name && at[-1] != '/'))
			continue;
		int number = number_in(at);

		if (number >= FIRST_VIRTUAL_ID ? thread_find(number) != NULL :
						 descriptor_is_hidden(number))
			return true;
	}
	return false;
}

static OUT_OF_LINE bool long_name_has_own_number(const char *name)
{
	char words[PATH_MAX];

	return read_name(words, sizeof(words), name) && has_own_number(words);
}

void proc_note_link(const char *text)
{
	if (long_name_has_own_number(text))
		STORE(&links_are_doubtful, true, relaxed);
}

/* For a file that was opened before activation or has come from elsewhere, or for AT_FDCWD. */
static struct place locate(struct thread *self, int fd)
{
	struct glance file = file_glance(fd, "", AT_EMPTY_PATH);

	if (file.error == -EBADF)
		return (struct place){ 0 };
	return file.is_on_proc ? locate_by_links(self, fd) :
				 (struct place){ .kind = PLACE_ELSEWHERE };
}

static struct place place_of_working_directory(struct thread *self)
{
	uint64_t packed = LOAD(&working_place, relaxed);

	if (packed)
		return place_unpack(packed);
	struct place place = locate(self, AT_FDCWD);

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
	place = locate(self, fd);
	if (d && place.kind != PLACE_UNKNOWN && place.kind < PLACE_NAME)
		STORE(&d->place, place_pack(place), relaxed);
	return place;
}

long proc_resolve(struct thread *self, int directory, const char *name, struct path *path)
{
	char words[SHORT_PATH_BYTES + 16];
	bool is_short = read_name(words, SHORT_PATH_BYTES, name);

	path->for_kernel = name;
	path->place = (struct place){ .kind = PLACE_ELSEWHERE };
	path->is_thread_link = false;
	path->target = (struct place){ 0 };
	path->is_doubtful = LOAD(&links_are_doubtful, relaxed) ||
			    (is_short ? has_own_number(words) : long_name_has_own_number(name));
	if (is_short && words[0] == '/')
		return follow_words(self, directory, (struct place){ .kind = PLACE_ROOT }, words,
				    path);
	if (descriptor_is_hidden(directory) && (USER_READ(&words[0], name) || words[0] != '/'))
		return -EBADF;
	if (!is_short)
		return 0;
	if (words[0])
		return follow_words(self, directory, proc_place_of(self, directory), words, path);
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
	char *number = NULL, id[ID_BYTES];

	for (char *at = name; *at; at++)
		if (*at == '/' && number_in(at + 1) > 0)
			number = at + 1;
	if (!number)
		return strlen(name);
	const char *end = number;
	size_t length = text_format(id, sizeof(id), "%d", place.id);

	text_number(&end, 10, &(uint64_t){ 0 });
	memmove(number + length, end, strlen(end) + 1);
	memcpy(number, id, length);
	return strlen(name);
}
