/* checks.h - what weft depends on in this kernel and these limits, a line for each. */
#pragma once

#include <stdbool.h>

/* Prints the lines. True if a program would get virtual threads. */
bool checks_report(void);
