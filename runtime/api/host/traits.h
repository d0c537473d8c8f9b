/* traits.h - what the kernel keeps for each thread and hands on to its children, for where the
 * runtime does not see the calls that change it. Digests are only for comparing. */
#pragma once

#include "base/base.h"

/* Priorities and affinity of a kernel thread, or with 0 of the calling one. */
uint64_t traits_scheduling_digest(int tid);
/* Those and the rights, namespaces and memory policy of the calling kernel thread. */
uint64_t traits_digest(void);
/* Confines the calling kernel thread to its CPUs in a NUMA node. -EINVAL if it has none there. */
int traits_move_to_node(unsigned node);
