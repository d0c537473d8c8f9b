/* The descriptors in fanotify's events take the lowest free numbers, up to the last. */
#include "../io/files.h"
#include "skip.h"

#include <sys/fanotify.h>

enum { FILES = 100 };

static int group, files[FILES];

static void watch_own_files(void)
{
	group = fanotify_init(0, O_RDONLY);
	need(group >= 0, "the right to use fanotify");
	for (int i = 0; i < FILES; i++) {
		char *name = temp_name();

		files[i] = OK(mkstemp(name));
		OK(fanotify_mark(group, FAN_MARK_ADD, FAN_MODIFY, AT_FDCWD, name));
		OK(unlink(name));
	}
}

static void *fill_table(void *limit)
{
	struct fanotify_event_metadata events[FILES];

	for (long next = files[FILES - 1] + 1; next < (long)limit;) {
		long count = (long)limit - next < FILES ? (long)limit - next : FILES;

		for (int i = 0; i < count; i++)
			put(files[i], 'x');
		EQ(read(group, events, sizeof(events)), count * sizeof(*events));
		for (int i = 0; i < count; i++)
			EQ(events[i].fd, next++);
	}
	FAILS(dup(2), EMFILE);
	return NULL;
}

static void check(long limit)
{
	OK(close_range(3, ~0U, 0));
	OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit, limit }));
	watch_own_files();
	join(start(fill_table, limit));
}

int main(void)
{
	return fails_apart("low limit", check, 300) | fails_apart("high limit", check, 3000);
}
