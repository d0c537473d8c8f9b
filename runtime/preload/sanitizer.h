/* sanitizer.h - notices a sanitizer. Those know threads by their kernel ids, and stop them with
 * ptrace. */
#pragma once

#include <stdbool.h>

/* Safe before any other constructor has run. */
bool sanitizer_is_present(void);
/* AddressSanitizer refuses to start unless it is the first library that has a name. */
void sanitizer_let_lead(void);
