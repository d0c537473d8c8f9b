/* memory.h - the runtime's allocation, apart from the program's malloc. Failure returns NULL. */
#pragma once

#include "base/base.h"

/* Zeroed pages that cost nothing until touched. */
void *pages_map(size_t size);
void pages_unmap(void *pages, size_t size);
/* Gives the whole pages of a range back to the kernel; they read as zero afterwards. */
void pages_release(void *start, size_t size);

/* Zeroed memory of any size, for things off the hot paths. */
void *memory_alloc(size_t size);
void memory_free(void *memory, size_t size);
