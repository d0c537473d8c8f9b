/* last_thread.h - makes the runtime dormant again, for a call that needs the process to have one
 * kernel thread. The process then is as a forked child is, and its next thread activates it anew.
 */
#pragma once

#include "sched/thread.h"

enum departure { DEPARTURE_NONE, DEPARTURE_UNTIL_NEXT_THREAD, DEPARTURE_FOR_GOOD };

/* The last one in this process. It outlasts the activation. */
extern enum departure last_departure;

/* For a promoted thread, which then repeats its call natively. Returns only if it is not the main
 * thread and alone, or has state that the kernel could not take over. */
void last_thread_depart(struct thread *self, enum departure departure);
