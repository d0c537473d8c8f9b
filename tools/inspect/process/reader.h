/* reader.h - a program's memory, in a live process or in a core file. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct reader {
	bool (*read)(const void *source, uint64_t address, void *to, size_t size);
	const void *source;
};

/* False unless all of it could be read. */
static inline bool reader_read(struct reader reader, uint64_t address, void *to, size_t size)
{
	return reader.read(reader.source, address, to, size);
}

/* Unreadable memory reads as zero. */
static inline uint64_t reader_peek(struct reader reader, uint64_t address, size_t size)
{
	uint64_t value = 0;

	return reader_read(reader, address, &value, size) ? value : 0;
}
