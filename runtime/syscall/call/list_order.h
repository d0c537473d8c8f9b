/* list_order.h - for the few lists that are not strictly first in, first out. */
#pragma once

#include "base/list.h"

/* Both links are in the list, and may be the same. */
static inline void list_move_before(struct list *list, struct link *link, struct link *place)
{
	if (link == place)
		return;
	list_remove(list, link);
	link->next = place;
	link->previous = place->previous;
	if (place == list->first)
		list->first = link;
	else
		place->previous->next = link;
	place->previous = link;
}
