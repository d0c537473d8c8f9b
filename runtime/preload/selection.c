#include "preload/selection.h"

#include <limits.h>
#include <sys/auxv.h>

#include "base/options.h"
#include "base/sys.h"

struct pattern {
	const char *start, *end;
};

static bool separates(char c)
{
	return c == ',' || c == ':' || c == ';' || c == ' ' || (c >= '\t' && c <= '\r');
}

/* Moves on to the list's next pattern. False at the end. */
static bool next_pattern(struct pattern *p)
{
	for (p->start = p->end; separates(*p->start);)
		p->start++;
	for (p->end = p->start; *p->end && !separates(*p->end);)
		p->end++;
	return *p->start;
}

static unsigned char lower(char c)
{
	return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

/* Returns the rest of the pattern if its first element matches the character, or NULL. */
static const char *match_one(const char *at, const char *end, char c)
{
	if (at == end)
		return NULL;
	bool inverted = at + 1 < end && (at[1] == '!' || at[1] == '^'), found = false;
	const char *first = at + 1 + inverted, *close = first + 1;

	while (*at == '[' && close < end && *close != ']')
		close++;
	if (*at != '[' || close >= end)
		return *at == '?' || lower(*at) == lower(c) ? at + 1 : NULL;
	for (const char *last; first < close; first = last + 1) {
		last = first + 2 < close && first[1] == '-' ? first + 2 : first;
		found |= lower(c) >= lower(*first) && lower(c) <= lower(*last);
	}
	return found != inverted ? close + 1 : NULL;
}

/* libc's fnmatch needs a locale that is not set up yet. */
static bool matches(struct pattern p, const char *name)
{
	const char *at = p.start, *after_star = NULL, *taken_to = NULL;

	while (*name || (at < p.end && *at == '*')) {
		if (at < p.end && *at == '*') {
			after_star = ++at;
			taken_to = name;
		} else if ((at = match_one(at, p.end, *name))) {
			name++;
		} else if (after_star) {
			at = after_star;
			name = ++taken_to;
		} else {
			return false;
		}
	}
	return at == p.end;
}

static const char *after_last_slash(const char *start, const char *end)
{
	while (end > start && end[-1] != '/')
		end--;
	return end;
}

static bool list_names(const char *list, const char *path)
{
	const char *name = path ? after_last_slash(path, path + strlen(path)) : "";

	for (struct pattern p = { list, list }; *name && next_pattern(&p);)
		if (matches(p, after_last_slash(p.start, p.end) == p.start ? name : path))
			return true;
	return false;
}

/* A program goes by what it calls itself, by the file that was run, which may be a script or a
 * link, and by the file behind that. */
static bool list_names_program(const char *list, char **argv)
{
	char executable[PATH_MAX];

	if (list_names(list, argv ? argv[0] : NULL) ||
	    list_names(list, (const char *)getauxval(AT_EXECFN)))
		return true;
	long length = sys(SYS_readlink, "/proc/self/exe", executable, sizeof(executable) - 1);

	executable[MAX(length, 0)] = '\0';
	return list_names(list, executable);
}

/* NULL if it has no pattern. */
static const char *find_list(char **environment, const char *variable)
{
	const char *list = environment_find(environment, variable);

	return list && next_pattern(&(struct pattern){ list, list }) ? list : NULL;
}

const char *selection_excludes(char **argv, char **environment)
{
	const char *only = find_list(environment, "WEFT_ONLY");
	const char *except = find_list(environment, "WEFT_EXCEPT");

	if (except && list_names_program(except, argv))
		return "WEFT_EXCEPT names it";
	return only && !list_names_program(only, argv) ? "WEFT_ONLY does not name it" : NULL;
}
