/* birth_order.h - the threads other than the main one, oldest first. A new thread only notes the
 * time. It gets its rank at the next listing, and keeps it however others come and go. */
#pragma once

#include <sys/types.h>

#include "base/base.h"

/* The live thread with the lowest rank from `*rank` on, which becomes its rank. Or 0. */
pid_t birth_order_find(int64_t *rank);
/* Ranks the threads that are new. Returns 0 or -ENOMEM. */
long birth_order_update(void);
