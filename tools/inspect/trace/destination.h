/* destination.h - the file that a timeline or a profile goes to. The path "-" is stdout. */
#pragma once

#include <stdio.h>

/* Call it before the command starts. If the path is "-", all else that would go to stdout then goes
 * to stderr. */
void destination_reserve(const char *path);
/* These die on failure. */
FILE *destination_open(const char *path);
void destination_check(FILE *file, const char *path);
void destination_close(FILE *file, const char *path);
const char *destination_name(const char *path);
