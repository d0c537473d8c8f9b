/* scarcity.c - a threaded program that runs out of something. Usage: scarcity CASE. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define REQUIRE(condition) ((condition) ? (void)0 : err(1, "line %d: %s", __LINE__, #condition))

enum { CROWD = 40, BIG_CROWD = 600, NOBODY = 65534, BLOCK = 4096 };

static pthread_t crowd[BIG_CROWD];
static pthread_barrier_t gate;
static int file, ends[2], lock_files[CROWD + 1];
static long turns;

static void start_crowd(long count, void *(*function)(void *))
{
	pthread_barrier_init(&gate, NULL, count + 1);
	for (long i = 0; i < count; i++)
		REQUIRE(!pthread_create(&crowd[i], NULL, function, (void *)i));
}

static void join_crowd(long count)
{
	for (long i = 0; i < count; i++)
		REQUIRE(!pthread_join(crowd[i], NULL));
}

static void set_limit(int resource, rlim_t value)
{
	REQUIRE(!setrlimit(resource, &(struct rlimit){ value, value }));
}

/* Needs both a wait for a descriptor and a call that can only block. */
static void *read_then_lock(void *index)
{
	char byte;

	pthread_barrier_wait(&gate);
	REQUIRE(read(ends[0], &byte, 1) == 1);
	REQUIRE(!flock(lock_files[(long)index], LOCK_EX));
	long seen = turns;

	usleep(1000);
	turns = seen + 1;
	REQUIRE(!flock(lock_files[(long)index], LOCK_UN));
	return NULL;
}

static void open_files(void)
{
	char path[32];

	REQUIRE(!pipe(ends));
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	for (int i = 0; i <= CROWD; i++)
		REQUIRE((lock_files[i] = open(path, O_RDONLY)) >= 0);
	REQUIRE(!flock(lock_files[CROWD], LOCK_EX));
}

static void release_crowd(void)
{
	pthread_barrier_wait(&gate);
	usleep(20000);
	REQUIRE(write(ends[1], (char[CROWD]){ 0 }, CROWD) == CROWD);
	usleep(50000);
	REQUIRE(!turns && !flock(lock_files[CROWD], LOCK_UN));
	join_crowd(CROWD);
	REQUIRE(turns == CROWD);
}

static void use_up_descriptors(void)
{
	set_limit(RLIMIT_NOFILE, 256);
	while (dup(file) >= 0)
		continue;
	REQUIRE(errno == EMFILE);
}

static void use_up_pids(void)
{
	REQUIRE(geteuid() || !setuid(NOBODY));
	set_limit(RLIMIT_NPROC, 0);
	REQUIRE(fork() < 0 && errno == EAGAIN);
}

static void use_up_memory(void)
{
	set_limit(RLIMIT_AS, 0);
	REQUIRE(mmap(NULL, BLOCK, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED);
}

static void *write_and_sync(void *index)
{
	long block[BLOCK / sizeof(long)] = { (long)index };

	pthread_barrier_wait(&gate);
	REQUIRE(pwrite(file, block, BLOCK, (long)index * BLOCK) == BLOCK && !fsync(file));
	REQUIRE(!posix_fadvise(file, (long)index * BLOCK, BLOCK, POSIX_FADV_DONTNEED));
	block[0] = -1;
	REQUIRE(pread(file, block, BLOCK, (long)index * BLOCK) == BLOCK && block[0] == (long)index);
	return NULL;
}

static void require_no_writable_code(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[512];

	REQUIRE(maps);
	while (fgets(line, sizeof(line), maps))
		REQUIRE(!strstr(line, " rwx"));
	fclose(maps);
}

int main(int argc, char **argv)
{
	const char *name = argc == 2 ? argv[1] : "";

	file = fileno(tmpfile());
	if (!strcmp(name, "ring")) {
		start_crowd(BIG_CROWD, write_and_sync);
		pthread_barrier_wait(&gate);
		join_crowd(BIG_CROWD);
		require_no_writable_code();
		return 0;
	}
	open_files();
	if (!strcmp(name, "descriptors-first"))
		use_up_descriptors();
	start_crowd(CROWD, read_then_lock);
	if (!strcmp(name, "descriptors"))
		use_up_descriptors();
	else if (!strcmp(name, "pids"))
		use_up_pids();
	else if (!strcmp(name, "memory"))
		use_up_memory();
	else if (strcmp(name, "descriptors-first") != 0)
		errx(2, "usage: scarcity ring|descriptors|descriptors-first|pids|memory");
	release_crowd();
	return 0;
}
