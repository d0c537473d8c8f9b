/* jobs.h - the native API's work that has no thread: coroutines, and tasks that have not started.
 * Their lists are read while they change, so in a busy process the counts are rough. */
#pragma once

#include "process/target.h"

/* Those that are alike in all but the count. */
struct job_group {
	const char *kind, *state;
	const char *reason; /* NULL unless they are parked, or wait at a group's limit */
	uint64_t function;
	uint64_t line; /* of a coroutine's last await, or 0 */
	char name[NAME_BYTES];
	uint64_t count;
};

/* An array of struct job_group, the largest first. */
GPtrArray *jobs_read(const struct target *target);
void jobs_print(struct unwinder *unwinder, const GPtrArray *groups);
json_t *jobs_json(struct unwinder *unwinder, const GPtrArray *groups);
