/* world.h - a runtime in small, whose kernel threads are the explorer's actors. */
#pragma once

#include "sched/thread.h"

/* Forgets everything, and adds the carriers. */
void world_reset(unsigned carrier_total);
/* A thread that never returns to a program: `body` parks, or ends with STEP_EXITED. */
struct thread *world_add_thread(long (*body)(struct thread *self), enum thread_state state);
/* A kernel thread that is no carrier, such as a pool worker. */
void world_add_outsider(void (*main)(void *cpu));

/* Without it, nothing rescues a scheduler that goes wrong. */
void world_add_monitor(void);
/* Each carrier has one holder, which is the only kernel thread to think that it has it. */
void world_check_holders(void);
/* Descriptor 0 is then watched already, as that of a connection in use is. */
void world_watch_input(void);
