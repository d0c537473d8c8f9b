/* must.h - the examples' one way to deal with an error that they do not expect. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MUST(call) must(call, #call)

static inline int must(int result, const char *call)
{
	if (result < 0) {
		fprintf(stderr, "%s: %s\n", call, strerror(-result));
		exit(1);
	}
	return result;
}
