/* Reads the runtime's counters from inside a case, so that it can go on until weft has taken the
 * path that it is about. */
#pragma once

#include "../../runtime/preload/description.h"
#include "check.h"
#include <dlfcn.h>

static inline uintptr_t described(const char *name)
{
	const struct description_entry *entry = dlsym(RTLD_DEFAULT, DESCRIPTION_SYMBOL);

	CHECK(entry, !=, NULL);
	while (strcmp(entry->name, name) != 0)
		CHECK((++entry)->name[0], !=, 0);
	return entry->value;
}

struct counter {
	const char *const volatile *first;
	uintptr_t next, value;
};

/* `name` is such as "counter.scheduler.steals". */
static inline struct counter find_counter(const char *name)
{
	return (struct counter){ (void *)described("address.first_kthread"),
				 described("kthread.next"), described(name) };
}

static inline long read_counter(const struct counter *counter)
{
	long sum = 0;

	for (const char *k = *counter->first; k; k = *(const char *const *)(k + counter->next))
		sum += *(const volatile long *)(k + counter->value);
	return sum;
}
