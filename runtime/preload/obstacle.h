/* obstacle.h - why a process cannot have virtual threads. Each function gives the reason, or NULL.
 */
#pragma once

#include <stdbool.h>

/* At start: what is known already. It holds for good, so the process can keep what is native. */
const char *obstacle_at_start(void);
/* At the first thread. */
const char *obstacle_now(void);
/* Was the program started under a seccomp filter? Only asked with the `require` option. */
bool obstacle_filter_at_start(void);
