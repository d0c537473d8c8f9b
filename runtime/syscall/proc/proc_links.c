/* proc_links.c - follows a path as the kernel does, word by word. See walk.h. */
#include <fcntl.h>
#include <limits.h>

#include "arch/user.h"
#include "base/memory.h"
#include "syscall/proc/walk.h"

enum { MOST_LINKS = 40, ROOT_INODE = 1 };
/* A trail must be small enough not to be mapped anew each time. */
enum { TRAIL_BYTES = 2 * PATH_MAX - 128 };

struct trail {
	struct walk walk;
	bool follows;	 /* a link at the end */
	bool is_rooted;	 /* absolute paths begin at the directory too */
	bool has_change; /* a word was replaced */
	unsigned links;
	struct place known; /* the last place that was about a thread */
	struct path *path;
	char *next; /* the words to come, which end where `rest` does */
	char rest[TRAIL_BYTES];
	char walked[TRAIL_BYTES];
};

static const struct place elsewhere = { PLACE_ELSEWHERE, 0, 0 };

/* Not by readlinkat, which a seccomp filter from before the first thread need not allow. */
long read_link_at(int directory, const char *name, char *text, size_t size)
{
	if (directory == AT_FDCWD || name[0] == '/')
		return sys_readlink(name, text, size);
	char *whole = memory_alloc(PATH_MAX);
	long length = -ENOMEM;

	if (whole) {
		text_format(whole, PATH_MAX, "/proc/thread-self/fd/%d/%s", directory, name);
		length = sys_readlink(whole, text, size);
	}
	memory_free(whole, PATH_MAX);
	return length;
}

/* The path so far, with a suffix that does not become part of it. */
static const char *path_with(struct trail *t, const char *suffix)
{
	memcpy(t->walk.out, suffix, strlen(suffix) + 1);
	return t->walk.begin;
}

static struct glance glance_at(struct trail *t, const char *suffix, int flags)
{
	return file_glance(t->walk.directory, path_with(t, suffix), flags);
}

static bool leads_back(struct trail *t, const struct glance *here, const char *suffix)
{
	struct glance there = glance_at(t, suffix, 0);

	return there.is_on_proc && there.inode == here->inode;
}

static struct place place_of_root(struct trail *t)
{
	bool answers, usual_answers;
	struct shown own = shown_by(t->walk.directory, path_with(t, "/thread-self"), &answers);
	struct shown usual = shown_by(AT_FDCWD, NULL, &usual_answers);
	bool is_usual = own.process == usual.process && own.kthread == usual.kthread;

	return answers ? (struct place){ PLACE_PROC, 0, is_usual ? 0 : own.process } : elsewhere;
}

/* Where the path so far has led, by what is around it. */
static struct place find_place(struct trail *t, const struct glance *here)
{
	struct place place = { PLACE_ELSEWHERE, process_id, t->known.shown_pid };

	if (!here->is_on_proc || !S_ISDIR(here->mode))
		return elsewhere;
	if (here->inode == ROOT_INODE)
		return place_of_root(t);
	if (leads_back(t, here, "/../self"))
		place.kind = PLACE_PROCESS;
	else if (leads_back(t, here, "/../../self/task"))
		place.kind = PLACE_THREADS;
	else if (t->known.kind == PLACE_THREAD && glance_at(t, "/comm", 0).is_on_proc &&
		 glance_at(t, "/../../../self/task", 0).inode == glance_at(t, "/..", 0).inode)
		return t->known;
	return place.kind == PLACE_ELSEWHERE ? elsewhere : place;
}

/* Where a link of the process's own leads, if that has been noted. */
static struct place noted_target(struct trail *t, struct place from, const char *word)
{
	if (from.kind == PLACE_DESCRIPTORS && number_in(word) >= 0 &&
	    proc_table_of(from) == kthread_self()->own_descriptors)
		return proc_place_of(t->walk.self, number_in(word));
	if ((from.kind == PLACE_PROCESS || from.kind == PLACE_THREAD) && is_word(word, "cwd"))
		return proc_place_of(t->walk.self, AT_FDCWD);
	return elsewhere;
}

static void begin_at_root(struct trail *t)
{
	t->walk.out = t->walk.begin;
	t->walk.place = t->is_rooted ? elsewhere : (struct place){ .kind = PLACE_ROOT };
	if (t->is_rooted)
		*t->walk.out++ = '.';
}

/* Puts the link's text in place of the last word. False if the kernel would not follow it. */
static bool expand_link(struct trail *t, char *word_at, struct place from)
{
	long verdict = glance_at(t, "", 0).error;
	long length = read_link_at(t->walk.directory, t->walk.begin, t->rest,
				   MIN(t->next - t->rest, PATH_MAX));

	if ((verdict && verdict != -ENOENT) || length <= 0 || length == t->next - t->rest ||
	    ++t->links > MOST_LINKS)
		return false;
	t->next = memmove(t->next - length, t->rest, length);
	t->walk.out = word_at;
	t->walk.place = from;
	if (*t->next == '/')
		begin_at_root(t);
	return true;
}

/* For a word that means nothing by itself, and has been added. False if the path ends there. */
static bool ask_about(struct trail *t, char *word_at, struct place from)
{
	struct glance here = glance_at(t, "", AT_SYMLINK_NOFOLLOW);

	if (here.error)
		return false;
	if (S_ISLNK(here.mode) && !here.is_on_proc)
		return (*t->next || t->follows) && expand_link(t, word_at, from);
	if (S_ISLNK(here.mode)) { /* it leads to a file, whatever its text says */
		t->path->target = noted_target(t, from, word_at);
		if (!*t->next && !t->follows)
			return false;
		t->walk.place = t->path->target;
		if (t->walk.place.kind >= PLACE_PROC)
			return true;
		here = glance_at(t, "", 0);
	}
	t->walk.place = find_place(t, &here);
	return true;
}

/* Returns 1 to go on, 0 if the rest is for the kernel, or -ENOENT. */
static long take_word(struct trail *t)
{
	struct walk *walk = &t->walk;
	struct place from = walk->place;
	char *word = t->next, *word_at = walk->out;

	if (from.kind == PLACE_THREAD || from.kind == PLACE_PROC)
		t->known = from;
	while (*t->next && *t->next != '/')
		t->next++;
	t->path->target = elsewhere;
	t->path->is_thread_link =
		from.kind == PLACE_PROC && is_word(word, "thread-self") && !*t->next && !t->follows;
	long replaced = walk_step(walk, word);

	if (replaced < 0)
		return replaced;
	if (replaced && !t->path->is_thread_link) {
		walk->out += replaced;
		t->has_change = true;
		return 1;
	}
	memcpy(walk->out, word, t->next - word);
	walk->out += t->next - word;
	if (walk->place.kind >= PLACE_PROC)
		return 1;
	walk->place = elsewhere;
	return ask_about(t, word_at, from);
}

static size_t whole_length(const struct trail *t)
{
	return t->walk.out - t->walked + (t->rest + sizeof(t->rest) - 1 - t->next);
}

/* Returns 0 or -ENOENT. */
static long follow(struct trail *t)
{
	long verdict = 1;

	if (*t->next == '/')
		begin_at_root(t);
	while (verdict > 0 && *t->next && whole_length(t) < sizeof(t->walked) - STEP_BYTES) {
		if (*t->next == '/')
			*t->walk.out++ = *t->next++;
		else
			verdict = take_word(t);
	}
	if (*t->next)
		t->path->target = t->walk.place = elsewhere;
	t->path->place = t->walk.place;
	return MIN(verdict, 0);
}

/* The name is in `walked`, which is free after this. */
static void begin_trail(struct trail *t, struct thread *self, int directory, struct path *path)
{
	size_t size = strlen(t->walked) + 1;

	t->next = memcpy(t->rest + sizeof(t->rest) - size, t->walked, size);
	t->path = path;
	t->walk = (struct walk){ self, directory, t->walked, t->walked, elsewhere };
	if (*t->next == '/')
		return;
	t->known = proc_place_of(self, directory);
	if (t->known.kind >= PLACE_PROC)
		t->walk.place = t->known;
	if (t->known.kind > PLACE_THREAD) /* `..` leads to its thread's directory */
		t->known.kind = PLACE_THREAD;
}

long proc_retrace(struct thread *self, int directory, const char *name, unsigned how,
		  struct path *path, char *for_kernel)
{
	char first = 0;

	if (USER_READ(&first, name) || !first)
		return 0;
	struct trail *t = memory_alloc(sizeof(*t));
	long result = t ? 0 : -ENOMEM;

	if (t && read_name(t->walked, PATH_MAX, name)) {
		t->follows = how & PATH_FOLLOWS;
		t->is_rooted = how & PATH_IS_ROOTED;
		begin_trail(t, self, directory, path);
		result = follow(t);
		if (!result && t->has_change && whole_length(t) < PATH_MAX) {
			*t->walk.out = '\0';
			result =
				(long)text_format(for_kernel, PATH_MAX, "%s%s", t->walked, t->next);
		}
	}
	memory_free(t, sizeof(*t));
	return result;
}

struct place locate_by_links(struct thread *self, int fd)
{
	struct trail *t = memory_alloc(sizeof(*t));
	struct path path = { .place = elsewhere };
	char link[48];

	if (!t)
		return elsewhere;
	text_format(link, sizeof(link), "/proc/thread-self/fd/%d", fd);
	if (fd == AT_FDCWD)
		sys(SYS_getcwd, t->walked, PATH_MAX);
	else
		sys_readlink(link, t->walked, PATH_MAX);
	if (t->walked[0] == '/') {
		begin_trail(t, self, AT_FDCWD, &path);
		follow(t);
	}
	memory_free(t, sizeof(*t));
	return path.place;
}
