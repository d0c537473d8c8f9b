/* table.h - the summary of the `syscalls` view: a row for each call, and its files below it. */
#pragma once

#include "trace/calls/pairing.h"

enum route {
	ROUTE_DIRECT,
	ROUTE_EMULATED,
	ROUTE_POLLER,
	ROUTE_RING,
	ROUTE_POOL,
	ROUTE_LEASED,
	ROUTE_PROMOTED,
	ROUTE_KERNEL,
	ROUTE_UNFINISHED,
	ROUTES
};

extern const char *const route_names[ROUTES];

void table_add(const struct session *session, const struct call *call,
	       const struct call_ending *end, enum route route, bool failed);
/* These empty it. */
void table_print(void);
json_t *table_json(void);
void table_clear(void);
/* Bytes that are not UTF-8 become U+FFFD. NULL gives null. */
json_t *file_json(const char *file);
