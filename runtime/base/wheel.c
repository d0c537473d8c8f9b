#include "base/wheel.h"

enum { FIRED_AT_ONCE = 32 };

#define LAST_TICK ((uint64_t)NEVER >> WHEEL_TICK_SHIFT)

struct place {
	unsigned level, slot;
};

static uint64_t tick_of(int64_t expiry)
{
	return MIN((((uint64_t)MAX(expiry, 1) - 1) >> WHEEL_TICK_SHIFT) + 1, LAST_TICK);
}

/* A timer sits at the highest level where its tick differs from the wheel's. That level stays the
 * same until its slot comes up, so the place need not be stored. */
static struct place place_of(const struct wheel *wheel, const struct timer *timer)
{
	uint64_t tick = MAX(tick_of(timer->expiry), wheel->tick);
	unsigned level = (63 - __builtin_clzl((tick ^ wheel->tick) | 1)) / WHEEL_LEVEL_SHIFT;

	return (struct place){ level, (tick >> level * WHEEL_LEVEL_SHIFT) % WHEEL_SLOTS };
}

static uint64_t start_of(const struct wheel *wheel, struct place place)
{
	unsigned shift = place.level * WHEEL_LEVEL_SHIFT;

	return (ALIGN_DOWN(wheel->tick >> shift, WHEEL_SLOTS) + place.slot) << shift;
}

static bool find_earliest(const struct wheel *wheel, struct place *place)
{
	for (unsigned level = 0; level < WHEEL_LEVELS; level++) {
		if (wheel->occupied[level]) {
			*place = (struct place){ level, __builtin_ctzl(wheel->occupied[level]) };
			return true;
		}
	}
	return false;
}

static void publish_due(struct wheel *wheel)
{
	struct place place;
	int64_t due = 0;

	if (find_earliest(wheel, &place))
		due = MAX((int64_t)(start_of(wheel, place) << WHEEL_TICK_SHIFT), 1);
	STORE(&wheel->due, due, relaxed);
}

static void insert(struct wheel *wheel, struct timer *timer)
{
	struct place place = place_of(wheel, timer);

	list_append(&wheel->slots[place.level][place.slot], &timer->link);
	wheel->occupied[place.level] |= 1UL << place.slot;
}

static void extract(struct wheel *wheel, struct timer *timer, struct place place)
{
	struct list *slot = &wheel->slots[place.level][place.slot];

	list_remove(slot, &timer->link);
	if (!slot->first)
		wheel->occupied[place.level] &= ~(1UL << place.slot);
}

void wheel_add(struct wheel *wheel, struct timer *timer, int64_t expiry)
{
	lock(&wheel->lock);
	timer->expiry = expiry;
	STORE(&timer->wheel, wheel, relaxed);
	insert(wheel, timer);
	publish_due(wheel);
	unlock(&wheel->lock);
}

void timer_cancel(struct timer *timer)
{
	/* Acquire pairs with the release in take_first(): after it the wheel leaves the link alone.
	 */
	struct wheel *wheel = LOAD(&timer->wheel, acquire);

	if (!wheel)
		return;
	lock(&wheel->lock);
	if (LOAD(&timer->wheel, relaxed)) {
		extract(wheel, timer, place_of(wheel, timer));
		STORE(&timer->wheel, NULL, relaxed);
		publish_due(wheel);
	}
	unlock(&wheel->lock);
}

static struct timer *take_first(struct wheel *wheel, struct place place)
{
	struct timer *timer =
		LIST_ENTRY(wheel->slots[place.level][place.slot].first, struct timer, link);

	extract(wheel, timer, place);
	STORE(&timer->wheel, NULL, release);
	return timer;
}

static void cascade(struct wheel *wheel, struct place place)
{
	LIST_FOR_EACH(timer, &wheel->slots[place.level][place.slot], struct timer, link) {
		extract(wheel, timer, place);
		insert(wheel, timer);
	}
}

static struct timer *take_due(struct wheel *wheel, int64_t now)
{
	uint64_t last = (uint64_t)now >> WHEEL_TICK_SHIFT;
	struct place place;

	while (find_earliest(wheel, &place) && start_of(wheel, place) <= last) {
		wheel->tick = start_of(wheel, place);
		if (!place.level)
			return take_first(wheel, place);
		cascade(wheel, place);
	}
	wheel->tick = MAX(wheel->tick, last);
	return NULL;
}

void wheel_advance(struct wheel *wheel, int64_t now, void (*fire)(struct timer *))
{
	struct timer *taken[FIRED_AT_ONCE];
	unsigned count;

	if (now < wheel_due(wheel))
		return;
	do {
		lock(&wheel->lock);
		for (count = 0; count < FIRED_AT_ONCE; count++) {
			taken[count] = take_due(wheel, now);
			if (!taken[count])
				break;
		}
		publish_due(wheel);
		unlock(&wheel->lock);
		for (unsigned i = 0; i < count; i++)
			fire(taken[i]);
	} while (count == FIRED_AT_ONCE);
}
