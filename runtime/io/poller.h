/* poller.h - the one edge-triggered epoll set, which any carrier may drain.
 * Unlike a request pending in a ring, it keeps no file open. */
#pragma once

#include "io/fd/hidden.h"
#include "io/fd/readiness.h"

/* With too few free fds it succeeds, but stays given up. */
long poller_open(void);
bool poller_is_open(void);
/* Gives up the descriptors, and wakes every waiter to find that nothing can be watched. */
void poller_close(void);

/* The poll hook. */
bool poller_poll(int64_t deadline);

/* Makes sure that these events are reported. A state that holds already counts as an edge. Fails
 * unless the file is known to be safe to watch: see poll_safety.h. */
long poller_watch_locked(struct descriptor *d, int fd, uint32_t events);
/* Watches the file and arms the waiter. Fails if it cannot park, being evicted or unwatched. */
long poller_arm(struct io_waiter *w, uint32_t events, const uint32_t edges[2]);
/* Stops watching the file, until somebody next waits for it. Those who wait now are woken. */
void poller_unwatch(int fd);
void poller_unwatch_locked(struct descriptor *d, int fd);
/* Counts the times that the kernel has been asked for events. */
uint64_t poller_round(void);
