/* clocks.h - clock and clock_gettime are interposed: for CPU clocks the vDSO makes a syscall, and
 * its code is never patched, so each would trap. */
#pragma once

void clocks_init(void);
