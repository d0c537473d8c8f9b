/* Listing /proc/self/task costs the same for each thread however many there are, and counting them
 * by its links costs the same in all. Monitoring agents inside a process do both, again and again.
 */
#include "steps.h"
#include <dirent.h>
#include <sys/stat.h>

enum { FEW = 100, MANY = 4000, TRIES = 5 };

static void *stay(void *unused)
{
	pause();
	return unused;
}

static void list(long threads)
{
	int fd = OK(open("/proc/self/task", O_RDONLY));
	_Alignas(struct dirent64) char entries[512];
	long found = 0;

	for (long size; (size = OK(getdents64(fd, entries, sizeof entries)));)
		for (long at = 0; at < size; at += ((struct dirent64 *)(entries + at))->d_reclen)
			found++;
	EQ(found, 2 + threads);
	OK(close(fd));
}

static void count(long threads)
{
	struct stat status;

	OK(stat("/proc/self/task", &status));
	EQ(status.st_nlink, 2 + threads);
}

int main(void)
{
	for (int i = 1; i < FEW; i++)
		start_small(stay, 0);
	long listing = fewest_steps(TRIES, list, FEW) / FEW;
	long counting = fewest_steps(TRIES, count, FEW);

	for (int i = FEW; i < MANY; i++)
		start_small(stay, 0);
	check_flat("listing a thread", listing, fewest_steps(TRIES, list, MANY) / MANY);
	check_flat("counting", counting, fewest_steps(TRIES, count, MANY));
}
