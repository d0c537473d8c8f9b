/* Threads that read one file from disk at its shared offset get whole records, each once. */
#include "files.h"

enum { RECORD = 10040, RECORDS = 800, READERS = 16 };

static int file;
static _Atomic int seen[RECORDS];

static void *read_records(void *unused)
{
	int record[RECORD / sizeof(int)];

	for (long got; (got = OK(read(file, record, RECORD)));) {
		EQ(got, RECORD);
		EQ(record[0], record[LENGTH(record) - 1]);
		EQ(seen[record[0]]++, 0);
		EQ(pread(file, record, RECORD, (RECORDS - 1L - record[0]) * RECORD), RECORD);
		EQ(record[0], record[LENGTH(record) - 1]);
		EQ(posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED), 0);
	}
	return unused;
}

int main(void)
{
	int record[RECORD / sizeof(int)];

	file = patterned_file(1);
	for (int number = 0; number < RECORDS; number++) {
		for (int i = 0; i < LENGTH(record); i++)
			record[i] = number;
		EQ(write(file, record, RECORD), RECORD);
	}
	OK(fsync(file));
	OK(lseek(file, 0, SEEK_SET));
	EQ(posix_fadvise(file, 0, 0, POSIX_FADV_RANDOM), 0);
	run_threads(READERS, read_records);
	for (int number = 0; number < RECORDS; number++)
		EQ(seen[number], 1);
}
