#include "trace/destination.h"

#include <fcntl.h>

#include "common/output.h"

static int true_stdout = -1;

static bool is_stdout(const char *path)
{
	return !g_strcmp0(path, "-");
}

const char *destination_name(const char *path)
{
	return is_stdout(path) ? "stdout" : path;
}

__attribute__((noreturn)) static void fail(const char *path)
{
	die("cannot write %s: %s", destination_name(path), g_strerror(errno));
}

void destination_reserve(const char *path)
{
	if (!is_stdout(path))
		return;
	true_stdout = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	if (true_stdout < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
		fail(path);
}

FILE *destination_open(const char *path)
{
	int fd = is_stdout(path) ? true_stdout :
				   open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "w");

	if (!file)
		fail(path);
	return file;
}

void destination_check(FILE *file, const char *path)
{
	if (ferror(file))
		fail(path);
}

void destination_close(FILE *file, const char *path)
{
	if (ferror(file) | fclose(file))
		fail(path);
}
