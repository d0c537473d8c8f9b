/* watch.h - descriptors as cases of a select. One thread waits for them all in epoll, so
 * that a coroutine needs no thread of its own to do so. */
#pragma once

#include "api/select.h"

/* What waits for one descriptor. */
struct watch {
	struct mutex lock;
	int fd;
	struct list readers, writers;
};

/* Keeps the notifier running, and makes the descriptor's watch the case's object. */
int watch_hold(struct select_case *c);
void watch_release(void);
/* Returns 0 if the descriptor is ready, -EAGAIN if it is not, or -EBADF. */
int watch_probe(int fd, short events);
/* After listing an offer. If the descriptor cannot be watched, the error ends its offers. */
void watch_arm(struct watch *watch);
