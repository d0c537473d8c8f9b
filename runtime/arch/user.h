/* user.h - access to the program's memory. A bad pointer gives -EFAULT, as in the kernel. */
#pragma once

#include "base/base.h"

/* Either side may be the program's. Returns 0. */
int user_copy(void *to, const void *from, size_t size);
/* Returns the word. */
long user_load32(const uint32_t *word);
int user_store32(uint32_t *word, uint32_t value);
/* Returns what the word held: `expected` if it was replaced. */
long user_compare_exchange32(uint32_t *word, uint32_t expected, uint32_t value);

#define USER_READ(object, address) user_copy(object, (const void *)(address), sizeof(*(object)))
#define USER_WRITE(address, object) user_copy((void *)(address), object, sizeof(*(object)))
