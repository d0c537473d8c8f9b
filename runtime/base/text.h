/* text.h - formatting, scanning and messages, without stdio. */
#pragma once

#include <stdarg.h>

#include "base/base.h"

/* Like snprintf for %s, %d, %u and %x, with `l`; returns the length stored. */
__attribute__((format(printf, 3, 4))) size_t text_format(char *buffer, size_t size,
							 const char *format, ...);
/* Notes what descriptor 2 is at start. From then on, messages go only to that file, and to a socket
 * only if `journal`, the value of systemd's JOURNAL_STREAM or NULL, names it. */
void stderr_note(const char *journal);
/* For while a seccomp filter may kill for other calls. A message can then block, or raise SIGPIPE.
 */
void stderr_keep_to_write(bool plain);
/* False if descriptor 2 may be the program's data, or a client of its. */
bool stderr_takes_messages(void);
/* Prints "weft: " and one line on stderr. Control characters show as '?'. */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);
/* The rest of `text` if it starts with `prefix`, else NULL. */
const char *text_after(const char *text, const char *prefix);
/* Reads digits and moves `*text` past them. False if there are none, or too many. */
bool text_number(const char **text, unsigned base, uint64_t *value);
/* Likewise for a key and its number, with blanks before each. */
bool text_field(const char **line, const char *key, unsigned base, uint64_t *value);
/* Calls `each` on every line of a file; long lines are cut. Uses a descriptor while it runs. */
int text_read_lines(const char *path, void (*each)(const char *line, void *data), void *data);
