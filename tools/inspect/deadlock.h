/* deadlock.h - who waits for whom, by glibc's mutexes and by pthread_join. */
#pragma once

#include "process/target.h"

struct dumped_thread {
	struct thread_view view;
	GArray *files;			 /* see files_awaited() */
	struct dumped_thread *waits_for; /* the owner of its mutex, or the thread that it joins */
	bool joins;
	unsigned walk;
};

/* Fills in `waits_for` for an array of dumped_thread pointers. Returns one thread of each cycle. */
GPtrArray *deadlocks_find(const struct target *target, const GPtrArray *threads);
