/* lock_all.c - libc's mlockall. The library's own size must not make it fail, even in a program
 * that never makes a thread. */
#include <sys/mman.h>

#include "arch/context.h"
#include "preload/early_filter.h"
#include "syscall/memory/calls.h"

EXPORTED int mlockall(int flags)
{
	bool is_plain = arch_active || early_filter_is_fatal();
	long result = is_plain ? arch_program_syscall(SYS_mlockall, flags, 0, 0, 0, 0) :
				 lock_all_while_dormant(flags);

	if (result)
		errno = (int)-result;
	return result ? -1 : 0;
}
