/* stacks.h - the arena that serves glibc's thread stacks. A stack that glibc unmaps stays ready for
 * a second or two, so that a steady stream of threads costs no syscall and no page fault.
 *
 * A slot goes COLD -> MAPPED -> OWNED -> WARM, and from there to MAPPED again or, once it has been
 * idle, to COLD. A slot that the program has changed in any way is mapped afresh before reuse. */
#pragma once

#include "base/base.h"

struct stack_slot;

/* A stack of `size` bytes on the node, whose lowest page is a guard if `guarded`. Its thread
 * control block is zero, as glibc expects. Returns 0 if the kernel should serve it instead. */
uintptr_t stack_take(unsigned node, size_t size, bool guarded);
/* The slot in use that holds the address, or NULL. */
struct stack_slot *stack_find(uintptr_t address);
uintptr_t stack_base(const struct stack_slot *slot);
size_t stack_size(const struct stack_slot *slot);
/* Is it a guarded stack on which no thread has started yet? */
bool stack_awaits_guard(const struct stack_slot *slot);
/* Makes the guard of such a stack `size` bytes long. */
long stack_set_guard(struct stack_slot *slot, size_t size);
/* From 2.42 on, glibc takes a stack with no guard and then asks for a marker on its lowest page.
 * That stays for the next thread. False if the request is for the kernel. */
bool stack_set_marker(struct stack_slot *slot);
/* stacks_trim() then has work to do. */
void stack_give(struct stack_slot *slot);

/* A thread starts with this TLS. Returns the node of its stack, or -1 if that is not from here.
 */
int stack_adopt(uintptr_t tls);
/* The pages of the thread with this TLS have moved to another node. */
void stack_note_move(uintptr_t tls, unsigned node);
/* The program is about to change this range. `opens`: it will be readable or writable. */
void stacks_alter(uintptr_t start, size_t size, bool opens);

/* For the monitor: gives idle stacks back to the kernel. Returns when to call again, or NEVER. */
int64_t stacks_trim(int64_t now);
/* Gives back all that is not in use, at once. */
void stacks_flush(void);
/* vm.max_map_count, or 0 if that is not known. Before the first stack is taken. */
void stacks_set_most_mappings(uint64_t most);
/* A closed arena serves no stack, and keeps not even the addresses of those that it gets back. */
void stacks_set_closed(bool closed);
/* When the activation ends: unmaps the idle stacks. The rest are plain mappings of glibc's. */
void stacks_leave_behind(void);
