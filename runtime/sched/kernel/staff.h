/* staff.h - how many carriers each node has on duty: one for each CPU that it may use, also when
 * the affinity, the cpuset or the quota changes under a running process. */
#pragma once

#include "sched/carrier.h"

/* At activation: makes the carriers and their first holders, and returns once those are ready. */
long staff_start(void);
/* Lets those run threads, or makes them exit. */
void staff_open(bool run);

/* Puts so many on duty, and benches the rest. Returns how many it could have. For one caller at a
 * time. */
unsigned staff_node(struct node *node, unsigned wanted);
/* Their holders go back to the supply. The node has no threads. */
void staff_dismiss(struct node *node);

/* For the monitor. */
void staff_follow_machine(int64_t now);
