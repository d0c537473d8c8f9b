/* patch.h - the record of syscall sites, and their patching. It outlives fork, as patches do. */
#pragma once

#include "base/lock.h"

struct site_report {
	uintptr_t address;
	long number; /* of the last call that trapped there */
	uint64_t traps;
};

/* Hold it over fork, so that the child gets no half-written patch. */
extern struct lock patch_lock;

/* Patches libc's clone and clone3 sites. Returns why that failed, or NULL. */
const char *patch_thread_creation(void);
/* Counts a trap and tries to prevent the next. Runs in the SIGSYS handler, and never waits. */
void patch_trapped_site(uintptr_t site, long number);
/* The program's own address for one in a trampoline or on an island; else the same address. */
uintptr_t patch_original_address(uintptr_t address);
/* True if libc made the call for one of its own functions, not for a caller of syscall(). */
bool patch_is_libc_wrapper(uintptr_t address);
/* Calls `each` for every site that still traps. Returns how many sites are patched. */
unsigned patch_report(void (*each)(const struct site_report *site, void *data), void *data);
uint64_t patch_trap_count(void);
