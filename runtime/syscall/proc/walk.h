/* walk.h - the two ways to follow a path. proc_path.c goes by its words, which takes no syscall
 * outside /proc. proc_links.c asks the kernel about each word, and so gets through links, `..` and
 * other mounts; it is for when the result of a call shows that the words did not say all. */
#pragma once

#include "base/text.h"
#include "syscall/proc/proc.h"

struct walk {
	struct thread *self;
	int directory;
	char *begin, *out; /* the path so far, as the kernel is to get it */
	struct place place;
};

/* A step may write so much at `out`. */
enum { STEP_BYTES = 32 };

/* How a mount of /proc numbers the caller. It may belong to another PID namespace. */
struct shown {
	int directory;
	const char *link; /* its thread-self */
	pid_t process, kthread;
};

/* proc_path.c */
/* Takes one word. Writes what replaces it, if anything, and returns that length or -ENOENT. */
long walk_step(struct walk *walk, const char *word);
/* For the link, or for /proc's if that is NULL. Without an answer it has the caller's own ids. */
struct shown shown_by(int directory, const char *link, bool *answers);
/* The word's value, or -1 unless it is a number as /proc writes them. */
int number_in(const char *word);
/* False if the name does not fit or cannot be read; the kernel will see to that. */
bool read_name(char *buffer, size_t size, const char *name);

/* proc_links.c */
long read_link_at(int directory, const char *name, char *text, size_t size);
/* The place of an open file, by the kernel's name for it. */
struct place locate_by_links(struct thread *self, int fd);

static inline bool is_word(const char *text, const char *word)
{
	const char *rest = text_after(text, word);

	return rest && (!*rest || *rest == '/');
}
