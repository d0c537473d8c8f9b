/* text.h - a call's arguments, file and result, for people. The caller frees each string. */
#pragma once

#include <trace.h>

#include "common/output.h"

/* The kernel's own results for a call that a signal has cut. */
enum { RESTART_IF_ASKED = 512, RESTART_ALWAYS, RESTART_UNLESS_HANDLED, RESTART_BY_BLOCK = 516 };

/* Fills in which arguments of each call name its file. */
void list_file_operands(struct file_operands operands[TRACE_CALLS]);
/* NULL if the call names none. It may hold any bytes. */
char *file_text(const struct call_event *call);
/* As in `fsync(5</var/log/app>)`. */
char *call_text(unsigned number, const uint64_t arguments[TRACE_ARGUMENTS], const char *file);
/* As in "ENOENT"; NULL if the result is no error. It is not to be freed. */
const char *error_name(int64_t result);
