/* poller.h - the one edge-triggered epoll set, which any carrier may drain.
 * Unlike a request pending in a ring, it keeps no file open. */
#pragma once

#include "io/fd/hidden.h"

/* With too few free numbers it succeeds, but stays given up. */
long poller_open(void);
bool poller_is_open(void);
/* Gives up the descriptors, and wakes every waiter to find that nothing can be watched. */
void poller_close(void);

/* The poll hook. */
bool poller_poll(int64_t deadline);

/* Makes sure that these events are reported. A state that holds already counts as an edge. Fails
 * unless the file is known to be safe to watch: see fd/watching.h. */
long poller_watch_locked(struct descriptor *d, int fd, uint32_t events);
/* Stops watching the file, until somebody next waits for it. Those who wait now are woken. */
void poller_unwatch(int fd);
/* Counts the times that the kernel has been asked for events. */
uint64_t poller_round(void);
