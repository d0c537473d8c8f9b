/* wheel.h - a hierarchical timing wheel: adding, removing and firing a timer take constant time.
 * A timer never fires early, and at most one tick late. Zero is an empty wheel. */
#pragma once

#include "base/clock.h"
#include "base/list.h"
#include "base/lock.h"

enum { WHEEL_TICK_SHIFT = 14, WHEEL_LEVEL_SHIFT = 6, WHEEL_SLOTS = 64, WHEEL_LEVELS = 9 };

struct timer {
	struct link link;
	struct wheel *_Atomic wheel; /* NULL unless armed; changes under that wheel's lock */
	int64_t expiry;
};

struct wheel {
	LOCK(wheel) lock;
	_Atomic int64_t due; /* nothing fires before this; 0 if the wheel is empty */
	uint64_t tick;	     /* all earlier ticks are done */
	uint64_t occupied[WHEEL_LEVELS];
	struct list slots[WHEEL_LEVELS][WHEEL_SLOTS];
};

/* The timer must not be armed. Only its owner adds or cancels it. */
void wheel_add(struct wheel *wheel, struct timer *timer, int64_t expiry);
void timer_cancel(struct timer *timer);
/* Disarms each timer that is due, then calls `fire` on it, without the lock. */
void wheel_advance(struct wheel *wheel, int64_t now, void (*fire)(struct timer *timer));

static inline int64_t wheel_due(struct wheel *wheel)
{
	int64_t due = LOAD(&wheel->due, relaxed);

	return due ? due : NEVER;
}
