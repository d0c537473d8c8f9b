/* With FAN_REPORT_TID an event has the id of the thread that caused it, even after that has ended.
 * The thread may be older than the group, and the group older than any thread. */
#include "../io/files.h"
#include "skip.h"

#include <sys/fanotify.h>
#include <sys/uio.h>

enum { OLD = 4, THREADS = 12 };
enum { BEFORE_THREADS, AMONG_THREADS, READ_APART };

static int group, file, turns[2], done[2];
static pid_t ids[THREADS];

static void watch_own_file(void)
{
	char *name = temp_name();

	file = OK(mkstemp(name));
	group = fanotify_init(FAN_REPORT_TID | FAN_NONBLOCK, O_RDONLY);
	need(group >= 0, "the right to use fanotify");
	OK(fanotify_mark(group, FAN_MARK_ADD, FAN_MODIFY, AT_FDCWD, name));
	OK(unlink(name));
}

static void *modify(void *index)
{
	ids[(long)index] = gettid();
	get(turns[0]);
	put(file, 'x');
	put(done[1], 'x');
	return NULL;
}

static void *check_events(void *way)
{
	struct fanotify_event_metadata events[THREADS + 2];
	const struct iovec parts[] = { { events + 1, 2 * sizeof(*events) },
				       { events + 3, (THREADS - 1) * sizeof(*events) } };

	if ((long)way == READ_APART)
		OK(unshare(CLONE_FILES));
	EQ(read(group, events, sizeof(*events)), sizeof(*events));
	EQ(readv(group, parts, 2), THREADS * sizeof(*events));
	for (int i = 0; i < THREADS; i++) {
		int found = 0;

		for (int j = 0; j < THREADS; j++)
			found += events[j].pid == ids[i];
		EQ(found, 1);
	}
	EQ(events[THREADS].pid, getpid());
	return NULL;
}

static void check(long way)
{
	pthread_t threads[THREADS];

	OK(pipe(turns));
	OK(pipe(done));
	if (way == BEFORE_THREADS)
		watch_own_file();
	for (int i = 0; i < THREADS; i++) {
		if (i == OLD && way != BEFORE_THREADS)
			watch_own_file();
		threads[i] = i < OLD ? start_blocked(modify, i) : start(modify, i);
	}
	for (int i = 0; i < THREADS; i++) {
		put(turns[1], 'x');
		get(done[0]);
	}
	for (int i = 0; i < THREADS; i++)
		join(threads[i]);
	put(file, 'x');
	join(start(check_events, way));
}

int main(void)
{
	return fails_apart("before threads", check, BEFORE_THREADS) |
	       fails_apart("among threads", check, AMONG_THREADS) |
	       fails_apart("read apart", check, READ_APART);
}
