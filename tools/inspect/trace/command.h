/* command.h - the command that `weft trace` runs. However the tool ends, short of SIGKILL, a
 * command that is still running gets SIGTERM. */
#pragma once

#include "trace/options.h"

/* The command waits until it is released. */
pid_t command_start(const struct trace_options *options);
/* `mark` is its value of TRACE_MARK_VARIABLE, or negative for none. */
void command_release(int mark);
/* Safe in a signal handler. Does nothing if there is no command. */
void command_dismiss(void);
/* Returns the status to exit with. */
int command_finish(bool has_ended);
