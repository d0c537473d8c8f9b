/* program.h - tells from its file whether a command can take a preloaded library. */
#pragma once

/* What keeps the runtime out of `command`, as in "is statically linked", or NULL. Searches PATH as
 * execvp() does and follows a script to its interpreter. What cannot be read is left to exec. */
const char *program_obstacle(const char *command);
