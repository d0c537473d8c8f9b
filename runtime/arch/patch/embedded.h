/* embedded.h - the copy of Zydis that the build puts into the runtime's file.
 *
 * Distributions ship Zydis only as a shared library. The loader would map and relocate that in
 * every process, and dlopen needs malloc, the loader's lock and a file that a chroot hides. So
 * embed_library.py lays the library out as read-only data, which costs nothing until it is used.
 * Its code reads a stack canary through FS, and may use vector registers. */
#pragma once

#include "base/base.h"

/* Makes the copy callable, if it is not yet. False if the kernel refuses. One caller at a time. */
bool embedded_prepare(void);
