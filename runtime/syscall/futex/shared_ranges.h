/* shared_ranges.h - where memory may be shared with other processes. A futex anywhere else stays in
 * user space even without the private flag, as glibc's robust mutexes are. Listing too much only
 * costs time, but the answer for a word must not change while it is mapped. So a range that mremap
 * or shmdt has left stays listed until it is reused. */
#pragma once

#include "base/base.h"

void shared_ranges_import(void);
/* Adds what /proc lists now. False if that cannot be read. */
bool shared_ranges_reread(void);
/* Before a call that may add a range. False if there is no memory. */
bool shared_ranges_reserve(void);
/* Records what a range now holds. Returns true if it held or touched shared memory. */
bool shared_ranges_record(uintptr_t start, size_t size, bool is_shared);
/* False only if no other process can see this address. */
bool mapping_is_shared(const void *address);
