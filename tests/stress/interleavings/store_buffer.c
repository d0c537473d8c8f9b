#include "store_buffer.h"

#include <string.h>

void store_buffer_commit(struct store_buffer *buffer, unsigned count)
{
	buffer->count -= count;
	buffer->overtaken = buffer->overtaken > count ? buffer->overtaken - count : 0;
	memmove(buffer->stores, buffer->stores + count, buffer->count * sizeof(*buffer->stores));
}

void store_buffer_add(struct store_buffer *buffer, void *at, size_t size, void *code)
{
	if (buffer->count == BUFFERED_STORES)
		store_buffer_commit(buffer, 1);
	buffer->stores[buffer->count].at = at;
	buffer->stores[buffer->count].code = code;
	buffer->stores[buffer->count].size = size;
	memcpy(&buffer->stores[buffer->count++].other, at, size);
}

static void swap(struct store_buffer *buffer, unsigned index)
{
	__typeof__(*buffer->stores) *store = &buffer->stores[index];
	uint64_t present = 0;

	memcpy(&present, store->at, store->size);
	memcpy(store->at, &store->other, store->size);
	store->other = present;
}

void store_buffer_hide(struct store_buffer *buffer)
{
	for (unsigned i = buffer->count; i--;)
		swap(buffer, i);
	buffer->hidden = true;
}

void store_buffer_show(struct store_buffer *buffer)
{
	for (unsigned i = 0; buffer->hidden && i < buffer->count; i++)
		swap(buffer, i);
	buffer->hidden = false;
}
