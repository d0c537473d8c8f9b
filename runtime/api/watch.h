/* watch.h - descriptors as cases of a select. One virtual thread waits for them all in epoll, so
 * that a coroutine needs no thread of its own to do so. */
#pragma once

#include "api/select.h"

/* The offers for the descriptors whose numbers fall together. */
struct watch_bucket {
	struct mutex lock;
	struct list offers;
};

/* Keeps the notifier running, and makes the descriptor's bucket the case's object. */
int watch_hold(struct select_case *c);
void watch_release(void);
/* Returns 0 if the descriptor is ready, -EAGAIN if it is not, or -EBADF. */
int watch_probe(const struct select_case *c);
/* After listing an offer. If the descriptor cannot be watched, the error ends its offers. */
void watch_arm(int fd);
