/* memory.h - the runtime's allocation, apart from the program's malloc. Failure returns NULL. */
#pragma once

#include "base/base.h"

/* The library as it is mapped. */
extern char image_start[] __asm__("__ehdr_start") __attribute__((visibility("hidden")));
extern char image_end[] __asm__("_end") __attribute__((visibility("hidden")));

/* Zeroed pages that cost nothing until touched. They last as long as the activation, so keep their
 * address only in PER_ACTIVATION state. */
void *pages_map(size_t size);
void pages_unmap(void *pages, size_t size);
/* Likewise for pages that a forked child keeps. These take no lock. */
void *pages_map_lasting(size_t size);
void pages_unmap_lasting(void *pages, size_t size);
/* Does the range lie where those two map? The program seldom gets that far. */
bool pages_seem_own(uintptr_t start, uintptr_t end);
/* Around a fork, inside every other lock. */
void pages_begin_copy(void);
void pages_end_copy(void);
/* Unmaps all that pages_map() and memory_alloc() have given. No other kernel thread is left. */
void pages_unmap_all(void);
/* Zeroes a range of .bss without touching most of it. */
void pages_zero(char *start, size_t size);
/* Takes .bss, which is mostly unused, out of the locked memory. */
void pages_unlock_tables(void);
/* Leaves all of RLIMIT_MEMLOCK to what is mapped or locked next. */
void pages_unlock_all(void);
/* Gives the whole pages of a range back to the kernel; they read as zero afterwards. */
void pages_release(void *start, size_t size);

/* Zeroed memory of any size, for things off the hot paths. */
void *memory_alloc(size_t size);
void memory_free(void *memory, size_t size);
