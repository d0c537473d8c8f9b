/* libc_symbols.h - libc's own table of dynamic symbols. dlsym and RTLD_DEEPBIND read it without
 * regard to what is preloaded. */
#pragma once

#include "base/base.h"

/* The default version of a symbol, or NULL. */
void *libc_symbol(const char *name);
/* From now on, a lookup that would find `old` in libc under this name finds `replacement`. Only
 * between libc_symbols_unlock(true) and (false). */
void libc_symbol_replace(const char *name, const void *old, const void *replacement);
/* False if the table cannot be changed. */
bool libc_symbols_unlock(bool writable);
