/* A symbolic link whose text happens to hold a thread's id does not make ordinary files dearer. */
#include "../io/files.h"
#include "steps.h"

enum { TRIES = 20 };

static const char path[] = "/usr/./././././././././././././././././././././././././././.";

static void look(long opens)
{
	OK(opens ? close(OK(open(path, O_RDONLY))) : stat(path, &(struct stat){ 0 }));
}

static void *make_link(void *unused)
{
	char *name = temp_name(), text[32];

	OK(close(OK(mkstemp(name))) | unlink(name));
	snprintf(text, sizeof(text), "orders/%d", gettid());
	OK(symlink(text, name) | unlink(name));
	return unused;
}

int main(void)
{
	activate();
	long by_stat = fewest_steps(TRIES, look, false), by_open = fewest_steps(TRIES, look, true);

	join(start(make_link, 0));
	check_flat("stat", by_stat, fewest_steps(TRIES, look, false));
	check_flat("open", by_open, fewest_steps(TRIES, look, true));
}
