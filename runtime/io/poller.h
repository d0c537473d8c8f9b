/* poller.h - an edge-triggered epoll set for each node, which any carrier may drain. A file is in
 * one of them: that of the threads which wait for it. Unlike a request pending in a ring, a set
 * keeps no file open. */
#pragma once

#include "io/fd/hidden.h"
#include "io/fd/readiness.h"

/* With too few free fds it succeeds, but stays given up. */
long poller_open(void);
bool poller_is_open(void);
/* Gives up the descriptors, and wakes every waiter to find that nothing can be watched. */
void poller_close(void);

/* The poll hook. */
bool poller_poll(unsigned set, int64_t deadline);

/* Makes sure that these events are reported. A state that holds already counts as an edge. Fails
 * unless the file is known to be safe to watch: see poll_safety.h. */
long poller_watch_locked(struct descriptor *d, int fd, uint32_t events, unsigned set);
/* Watches the file and arms the waiter. Fails if it cannot park, being evicted or unwatched. */
long poller_arm(struct io_waiter *w, uint32_t events, const uint32_t edges[2]);
/* Stops watching the file, until somebody next waits for it. Those who wait now are woken. */
void poller_unwatch(int fd);
void poller_unwatch_locked(struct descriptor *d, int fd);
/* A poll of the file's set has a higher round than this only if it begins later. Rounds of
 * different sets, and that for NULL, lie far apart. */
uint64_t poller_round(const struct descriptor *d);
