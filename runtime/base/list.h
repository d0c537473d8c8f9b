/* list.h - an intrusive first-in, first-out list. Zero is empty, and the head is one word. */
#pragma once

#include "base/base.h"

struct link {
	struct link *next;     /* NULL at the end */
	struct link *previous; /* the first link's is the last link */
};

struct list {
	struct link *first;
};

static inline void list_append(struct list *list, struct link *link)
{
	link->next = NULL;
	if (list->first) {
		link->previous = list->first->previous;
		link->previous->next = link;
	} else {
		list->first = link;
	}
	list->first->previous = link;
}

static inline void list_remove(struct list *list, struct link *link)
{
	if (link == list->first)
		list->first = link->next;
	else
		link->previous->next = link->next;
	if (link->next)
		link->next->previous = link->previous;
	else if (list->first)
		list->first->previous = link->previous;
}

static inline void *list_entry_at(struct link *link, size_t offset)
{
	return link ? (char *)link - offset : NULL;
}

#define LIST_ENTRY(link, type, member) ((type *)list_entry_at(link, offsetof(type, member)))

/* The body may remove `item`. */
/* NOLINTBEGIN(bugprone-macro-parentheses): declarators take none */
#define LIST_FOR_EACH(item, list, type, member)                                          \
	for (type *item = LIST_ENTRY((list)->first, type, member), *item##_next;         \
	     (item) && (item##_next = LIST_ENTRY((item)->member.next, type, member), 1); \
	     (item) = item##_next)
/* NOLINTEND(bugprone-macro-parentheses) */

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
