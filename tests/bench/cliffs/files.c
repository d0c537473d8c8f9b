/* Small operations on local files that are in the page cache. */
#include "bench.h"
#include <sys/stat.h>

enum { BLOCK = 4096, SMALL = 1000, FILES = 256, THREADS = 4 };
static const char block[BLOCK];

/* The time to copy one block from file to file. */
static int source, target;

static void copy_block(void)
{
	EQ(copy_file_range(source, &(off64_t){ 0 }, target, &(off64_t){ 0 }, BLOCK, 0), BLOCK);
}

static double copy_range(long arg UNUSED)
{
	char *dir = temp_dir();
	source = OK(open(dir, O_TMPFILE | O_RDWR, 0600));
	target = OK(open(dir, O_TMPFILE | O_RDWR, 0600));
	OK(rmdir(dir));
	EQ(write(source, block, BLOCK), BLOCK);
	start_idlers(1);
	return time_step(copy_block);
}

/* Threads copy small files over older copies. The elapsed time per file. */
static char originals[FILES][8], copies[FILES][8];

static void copy_next_file(long index)
{
	static __thread unsigned next;
	int file = next++ * THREADS % FILES + index;
	char text[BLOCK];
	int fd = OK(open(originals[file], O_RDONLY));
	OK(fstat(fd, &(struct stat){ 0 }));
	EQ(read(fd, text, sizeof text), SMALL);
	OK(close(fd));
	fd = OK(open(copies[file], O_WRONLY));
	EQ(write(fd, text, SMALL), SMALL);
	OK(close(fd));
}

static void make_file(char *name, char prefix, int number)
{
	sprintf(name, "%c%d", prefix, number);
	int fd = OK(open(name, O_WRONLY | O_CREAT, 0600));
	EQ(write(fd, block, SMALL), SMALL);
	OK(close(fd));
}

static double small_files(long arg UNUSED)
{
	char *dir = temp_dir();
	OK(chdir(dir));
	for (int i = 0; i < FILES; i++) {
		make_file(originals[i], 'a', i);
		make_file(copies[i], 'b', i);
	}
	double figure = time_loops(THREADS, copy_next_file);
	for (int i = 0; i < FILES; i++) {
		OK(unlink(originals[i]));
		OK(unlink(copies[i]));
	}
	OK(rmdir(dir));
	return figure;
}

const struct workload file_workloads[] = {
	{ "copy_file_range", "us", copy_range, 0 },
	{ "small_files", "us/file", small_files, 0 },
	{ 0 },
};
