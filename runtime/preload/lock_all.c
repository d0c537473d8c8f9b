/* lock_all.c - libc's mlockall. The library's own size must not make it fail, even in a program
 * that never makes a thread. */
#include <dlfcn.h>
#include <sys/mman.h>

#include "arch/context.h"
#include "preload/early_filter.h"
#include "syscall/memory/calls.h"

EXPORTED int mlockall(int flags)
{
	/* A sanitizer has its own, which locks nothing. */
	typeof(mlockall) *next = dlsym(RTLD_NEXT, "mlockall");
	long result = next(flags) ? -errno : 0;

	if (!arch_active && !early_filter_is_fatal())
		result = locking_finish_while_dormant(flags, result);
	if (result)
		errno = (int)-result;
	return result ? -1 : 0;
}
