/* A library that finds glibc's rseq area before any other constructor runs: as an auditor, or by
 * -z initfirst. The first has no symbols in common with the program, so a pipe takes the offset. */
#include <dlfcn.h>
#include <link.h>
#include <stddef.h>
#include <unistd.h>

unsigned la_version(unsigned version)
{
	return version;
}

__attribute__((constructor)) static void tell_offset(void)
{
	const ptrdiff_t *offset = dlsym(RTLD_DEFAULT, "__rseq_offset");
	int ends[2];

	if (pipe(ends) || dup2(ends[0], STDIN_FILENO) < 0 ||
	    write(ends[1], offset, sizeof(*offset)) != sizeof(*offset))
		_exit(1);
}
