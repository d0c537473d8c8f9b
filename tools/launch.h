/* launch.h - starts a command under the runtime. */
#pragma once

#include <argp.h>

/* As env(1) and the shell have them. */
enum { EXIT_CANNOT_LAUNCH = 125, EXIT_CANNOT_EXECUTE = 126, EXIT_NOT_FOUND = 127 };

/* A parser for the runtime's options, to use as an argp child. It checks each value, also those
 * that the environment brings, and sets the option's WEFT_* variable. */
const struct argp *launch_options(void);

/* Takes the runtime out of LD_PRELOAD, and leaves the other libraries. */
void drop_preloaded_runtime(void);

/* Replaces this process with `command`, which ends with NULL, and preloads the runtime.
 * Returns only on failure, having said why, with the status to exit with. */
int launch(char **command);
