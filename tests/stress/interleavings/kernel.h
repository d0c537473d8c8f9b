/* kernel.h - a made-up kernel, whose threads are the explorer's actors. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct kthread;

void kernel_reset(void);
void kernel_add_thread(void (*main)(void *record), struct kthread *k);
/* There is one file. This makes it readable for good, which ends a blocking read. */
void kernel_give_input(void);
bool kernel_has_input(void);

/* intercept.h puts these in place of the real ones. */
long kernel_syscall(long number, long a, long b, long c, long d, long e, long f);
long kernel_syscall_interruptible(long number, const long args[6], _Atomic uint8_t *flag,
				  uint8_t mask);
long kernel_clone(long number, const long args[6], void (*child)(void *), void *record,
		  void *stack);
