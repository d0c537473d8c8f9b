/* mask.h - a set of CPUs or nodes, laid out as the kernel has it and written like "0-3,8". */
#pragma once

#include "base/text.h"

enum { MAX_CPUS = 4096 };

struct cpu_mask {
	uint64_t words[MAX_CPUS / 64];
};

static inline bool mask_has(const struct cpu_mask *mask, unsigned id)
{
	return id < MAX_CPUS && mask->words[id / 64] >> id % 64 & 1;
}

static inline void mask_add(struct cpu_mask *mask, unsigned id)
{
	mask->words[id / 64] |= 1UL << id % 64;
}

/* The first member from `id` on, or MAX_CPUS. */
static inline unsigned mask_next(const struct cpu_mask *mask, unsigned id)
{
	for (; id < MAX_CPUS; id = ALIGN_DOWN(id, 64) + 64)
		if (mask->words[id / 64] >> id % 64)
			return id + __builtin_ctzl(mask->words[id / 64] >> id % 64);
	return MAX_CPUS;
}

#define MASK_FOR_EACH(id, mask) \
	for (unsigned(id) = mask_next(mask, 0); (id) < MAX_CPUS; (id) = mask_next(mask, (id) + 1))

static inline unsigned mask_count(const struct cpu_mask *mask)
{
	unsigned count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(mask->words); i++)
		for (uint64_t word = mask->words[i]; word; word &= word - 1)
			count++;
	return count;
}

static inline bool mask_is_blank(char c)
{
	return c == ' ' || (c >= '\t' && c <= '\r');
}

static inline const char *mask_skip_blanks(const char *text)
{
	while (mask_is_blank(*text))
		text++;
	return text;
}

static inline bool mask_parse_number(const char **text, uint64_t *id)
{
	*text = mask_skip_blanks(*text);
	bool valid = text_number(text, 10, id) && *id < MAX_CPUS;

	*text = mask_skip_blanks(*text);
	return valid;
}

/* Adds a list, which must not be empty, to the mask. */
static inline bool mask_parse(const char *text, struct cpu_mask *mask)
{
	for (uint64_t first, last;; text++) {
		if (!mask_parse_number(&text, &first))
			return false;
		last = first;
		if (*text == '-') {
			text++;
			if (!mask_parse_number(&text, &last) || last < first)
				return false;
		}
		while (first <= last)
			mask_add(mask, first++);
		if (*text != ',')
			return !*text;
	}
}

static inline char *mask_format(const struct cpu_mask *mask, char *buffer, size_t size)
{
	size_t length = 0;

	text_format(buffer, size, "none");
	for (unsigned first = mask_next(mask, 0), last; first < MAX_CPUS;
	     first = mask_next(mask, last + 1)) {
		for (last = first; mask_has(mask, last + 1);)
			last++;
		length += text_format(buffer + length, size - length, length ? ",%u" : "%u", first);
		if (last > first)
			length += text_format(buffer + length, size - length, "-%u", last);
	}
	return buffer;
}
