/* A read of no bytes leaves the file's offset alone, also right after reads that took long. */
#include "check.h"
#include <sys/mman.h>

enum { BYTES = 4096, ROUNDS = 20 };

/* The buffer's page has to be fetched, from a mapping that is slow to fault in. */
static void read_slowly(int fd)
{
	enum { HUGE_PAGE = 2 << 20 };
	char *area = mmap(NULL, 2 * HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			  -1, 0);

	CHECK(area, !=, MAP_FAILED);
	madvise(area, 2 * HUGE_PAGE, MADV_HUGEPAGE);
	EQ(posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED), 0);
	EQ(read(fd, area + HUGE_PAGE, 1), 1);
	OK(munmap(area, 2 * HUGE_PAGE));
}

static void *read_nothing(void *file)
{
	int fd = (int)(long)file;

	for (int round = 0; round < ROUNDS; round++) {
		read_slowly(fd);
		OK(lseek(fd, 0, SEEK_SET));
		EQ(read(fd, (char[1]){ 0 }, 0), 0);
		EQ(lseek(fd, 0, SEEK_CUR), 0);
	}
	return NULL;
}

int main(void)
{
	char *name = temp_name();
	int fd = OK(mkstemp(name));

	OK(unlink(name));
	EQ(write(fd, (char[BYTES]){ 0 }, BYTES), BYTES);
	OK(fsync(fd));
	OK(lseek(fd, 0, SEEK_SET));
	join(start(read_nothing, fd));
}
