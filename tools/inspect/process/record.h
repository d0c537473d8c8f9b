/* record.h - numbers in the runtime's records, for the files behind target.h. */
#pragma once

#include "process/target.h"

/* From a copy. */
static inline uint64_t field(const char *record, uint64_t offset, size_t size)
{
	uint64_t value = 0;

	memcpy(&value, record + offset, size);
	return value;
}

/* Unreadable memory reads as zero. target_is_there() tells whether the process has gone. */
static inline uint64_t peek(const struct target *target, uint64_t address, size_t size)
{
	return reader_peek(process_reader(target->pid), address, size);
}
