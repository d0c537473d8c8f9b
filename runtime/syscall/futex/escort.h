/* escort.h - keeps a vfork child from being an outsider (outsiders.h), which would cost each
 * waiting thread a kernel thread for every command that is started.
 *
 * The child's syscalls trap, and those that only prepare for execve are made for it. At any other
 * it is set free: a kernel thread of the parent's has it arrive as an outsider, and it goes on
 * natively. So it does when a signal comes for which it has a handler. */
#pragma once

#include "arch/sigframe.h"
#include "sched/thread.h"

struct escort;

/* From a fiber, before a clone with CLONE_VM and without CLONE_THREAD. Returns what the other two
 * take, which may be NULL. */
struct escort *escort_begin(struct thread *parent, uint64_t flags);
/* In the child, with the program's actions in place. Changes the state that it is to start with.
 * `stack` must be free from then on. */
void escort_attach(struct escort *escort, struct frame_state *state, void *stack, size_t size);
/* When the clone fails, when it returns from CLONE_VFORK, or else when the child has ended. */
void escort_end(struct escort *escort);
