/* store_buffer.h - the stores that a CPU has made and no other can see yet, as on x86.
 *
 * Plain accesses are not intercepted, so an actor's stores always go to memory. Those that are to
 * stay unseen are taken back out for as long as other actors run. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { BUFFERED_STORES = 8 };

struct store_buffer {
	struct {
		void *at, *code;
		size_t size;
		uint64_t other; /* the value before the store; while hidden, the one after it */
	} stores[BUFFERED_STORES];
	unsigned count;
	unsigned overtaken; /* so many of the oldest have had a load after them */
	bool hidden;
};

/* Before the store is made. */
void store_buffer_add(struct store_buffer *buffer, void *at, size_t size, void *code);
/* Makes the oldest stores final. */
void store_buffer_commit(struct store_buffer *buffer, unsigned count);
/* These two are for an actor that is not running. */
void store_buffer_hide(struct store_buffer *buffer);
void store_buffer_show(struct store_buffer *buffer);

static inline void store_buffer_drain(struct store_buffer *buffer)
{
	store_buffer_show(buffer);
	buffer->count = buffer->overtaken = 0;
}
