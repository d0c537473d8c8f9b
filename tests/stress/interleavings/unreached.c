/* unreached.c - what the checked code can call, but no scenario may reach. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/base.h"

#define UNREACHED(name)                                 \
	void stub_##name(void) __asm__(#name);          \
	void stub_##name(void)                          \
	{                                               \
		fatal("a scenario has reached " #name); \
	}

void fatal(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fputc('\n', stderr);
	abort();
}

UNREACHED(arch_run_program)
UNREACHED(cancel_applies)
UNREACHED(census_take_when_due)
UNREACHED(class_begin_lineage)
UNREACHED(futex_call_as_outsider)
UNREACHED(futex_lock_pi)
UNREACHED(futex_pi_shared)
UNREACHED(futex_release_one_of_many)
UNREACHED(futex_requeue)
UNREACHED(futex_unlock_pi)
UNREACHED(futex_wait_for_requeue)
UNREACHED(futex_wake_and_operate)
UNREACHED(descriptor_next)
UNREACHED(hidden_close)
UNREACHED(hidden_close_locked)
UNREACHED(home_note_away)
UNREACHED(home_takes_back)
UNREACHED(home_send)
UNREACHED(lock_wake_sleeper)
UNREACHED(mapping_is_shared)
UNREACHED(memory_alloc)
UNREACHED(memory_free)
UNREACHED(pool_make_call)
UNREACHED(pool_syscall)
UNREACHED(pool_syscall_fragile)
UNREACHED(rseq_attach)
UNREACHED(rseq_detach)
UNREACHED(signals_handled)
UNREACHED(signals_route)
UNREACHED(fatal_signals_may_lag)
UNREACHED(thread_borrow_stack)
UNREACHED(thread_extras)
UNREACHED(thread_return_stack)
UNREACHED(thread_search)
UNREACHED(thread_stack_top)
UNREACHED(thread_vector_area)
UNREACHED(threads_trim)
UNREACHED(topology_current_cache)
