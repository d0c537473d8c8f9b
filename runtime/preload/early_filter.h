/* early_filter.h - seccomp filters that the program installs before its first thread. They cannot
 * be read back, and activation could be fatal under one, so libc's prctl and syscall are wrapped.
 */
#pragma once

#include "base/base.h"

void early_filter_init(void);
/* Has the program turned on syscall dispatch for itself? That cannot be read back either. */
bool early_filter_dispatches(void);
/* Makes no syscall. */
bool early_filter_is_fatal(void);
/* Names the calls that it kills for, if it allows that. From then on the runtime makes none of
 * them.
 */
void early_filter_report(void);
