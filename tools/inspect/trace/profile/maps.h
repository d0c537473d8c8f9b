/* maps.h - names for code that no file holds: a JIT compiler's, from /tmp/perf-PID.map, and the
 * kernel's. They are interned and safe to print. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* Notes where the process would write its map. It must be alive. */
void jit_map_expect(pid_t pid);
/* NULL if the map has none. */
const char *jit_map_name(pid_t pid, uint64_t address);
/* The process has ended. Its names last until the next jit_maps_refresh() but one. */
void jit_map_retire(pid_t pid);
/* Before a report: reads the maps that have changed. */
void jit_maps_refresh(void);

/* NULL if the kernel hides its addresses, which is said once. */
const char *kernel_function(uint64_t address);
