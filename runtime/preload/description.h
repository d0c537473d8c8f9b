/* description.h - the format of `weft_description`, by which tools read a process or a core from
 * its memory alone. It is a list of named numbers: addresses, offsets and constants.
 *
 * Names may be added freely. The version changes when a name goes or changes its meaning. */
#pragma once

#include <stdint.h>

#define DESCRIPTION_SYMBOL "weft_description"
#define DESCRIPTION_MAGIC "weftdesc"

enum { DESCRIPTION_VERSION = 2, DESCRIPTION_NAME_BYTES = 56 };

struct description_entry {
	char name[DESCRIPTION_NAME_BYTES]; /* empty in the last entry */
	uint64_t value;
};

/* The first entry has the magic for its name and the version for its value. */
extern const struct description_entry weft_description[];
