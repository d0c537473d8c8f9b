/* dup2 is atomic: a write that races with it goes whole to one file or the other. Programs redirect
 * their logs so, and end a connection by putting /dev/null in its place. */
#include "../io/files.h"

enum { RECORD = 100003, WRITERS = 2, SWAPS = 600 };

static int target;
static atomic_bool done;

static void *write_records(void *unused)
{
	static const char record[RECORD];

	while (!done)
		EQ(write(target, record, RECORD), RECORD);
	return unused;
}

static void *count_bytes(void *fd)
{
	char block[1 << 16];
	long total = 0;

	for (long got; (got = OK(read((int)(long)fd, block, sizeof(block))));)
		total += got;
	return (void *)total;
}

int main(void)
{
	int piped[2], paired[2];
	pthread_t writers[WRITERS];

	activate();
	OK(pipe(piped));
	tcp_pair(paired);
	int files[] = { piped[1], paired[1], OK(open("/dev/null", O_WRONLY)) };
	pthread_t readers[] = { start(count_bytes, piped[0]), start(count_bytes, paired[0]) };

	target = OK(dup(files[0]));
	for (int i = 0; i < WRITERS; i++)
		writers[i] = start(write_records, 0);
	for (int i = 0; i < SWAPS; i++) {
		EQ(dup2(files[i % LENGTH(files)], target), target);
		usleep(i % 7 * 20);
	}
	done = true;
	for (int i = 0; i < WRITERS; i++)
		join(writers[i]);
	for (int i = 0; i < LENGTH(readers); i++) {
		OK(close(files[i]));
		EQ(CHECK(join(readers[i]), >, 0) % RECORD, 0);
	}
}
