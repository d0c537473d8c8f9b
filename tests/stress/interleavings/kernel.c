/* kernel.c - the little of Linux that the checked code needs: threads, signals, memory and one
 * epoll set. Any other syscall ends the check. */
#include "kernel.h"

#include <stdlib.h>
#include <sys/epoll.h>

#include "base/memory.h"
#include "sched/base/kthread.h"

enum { MOST_BLOCKS = 12, BLOCK_BYTES = 1 << 20, MOST_THREADS = 8, FIRST_TID = 100 };

static struct {
	unsigned blocks, threads;
	struct kthread *records[MOST_THREADS];
	_Atomic uint32_t calls[MOST_THREADS]; /* 1 while a thread may sleep on in its call */
	struct epoll_event watched;
	bool has_event, has_input;
} kernel;

static int read_clock(clockid_t clock __attribute__((unused)), struct timespec *time)
{
	*time = time_to_timespec(explore_now());
	return 0;
}

void kernel_reset(void)
{
	memset(&kernel, 0, sizeof(kernel));
	clock_function = read_clock;
}

/* Stacks are left as they are: zeroing them would take longer than the schedule. */
void *pages_map(size_t size)
{
	static _Alignas(PAGE_BYTES) char blocks[MOST_BLOCKS][BLOCK_BYTES];
	size_t stacks = size > KTHREAD_STACKS_BYTES ? KTHREAD_STACKS_BYTES : 0;

	explore_require(kernel.blocks < MOST_BLOCKS && size <= BLOCK_BYTES, "out of memory");
	memset(blocks[kernel.blocks] + stacks, 0, size - stacks);
	return blocks[kernel.blocks++];
}

void kernel_add_thread(void (*main)(void *), struct kthread *k)
{
	atomic_store(&k->tid, FIRST_TID + kernel.threads);
	kernel.records[kernel.threads++] = k;
	explore_add(main, k);
}

long kernel_clone(long number __attribute__((unused)), const long args[6] __attribute__((unused)),
		  void (*child)(void *), void *record, void *stack __attribute__((unused)))
{
	explore_fence();
	kernel_add_thread(child, record);
	return ((struct kthread *)record)->tid;
}

static void end_call(unsigned thread)
{
	atomic_store(&kernel.calls[thread], 0);
	explore_wake(&kernel.calls[thread]);
}

static void end_calls(void)
{
	for (unsigned i = 0; i < kernel.threads; i++)
		if (atomic_load(&kernel.calls[i]))
			end_call(i);
}

void kernel_give_input(void)
{
	explore_step();
	kernel.has_input = true;
	kernel.has_event = kernel.watched.events;
	end_calls();
}

bool kernel_has_input(void)
{
	explore_step();
	return kernel.has_input;
}

static long take_event(struct epoll_event *events)
{
	if (!kernel.has_event)
		return 0;
	kernel.has_event = false;
	*events = (struct epoll_event){ EPOLLIN, kernel.watched.data };
	return 1;
}

long kernel_syscall_interruptible(long number, const long args[6], _Atomic uint8_t *flag,
				  uint8_t mask)
{
	_Atomic uint32_t *call = &kernel.calls[kthread_self()->tid - FIRST_TID];
	const struct timespec *span = number == SYS_read ? NULL : (const void *)args[3];
	struct timespec until =
		time_to_timespec(explore_now() + (span ? time_from_timespec(*span) : 0));

	explore_require(number == SYS_read || number == SYS_epoll_pwait2, "an unknown wait");
	if (LOAD(flag, seq_cst) & mask)
		return -ERESTARTNOINTR;
	explore_fence();
	atomic_store(call, 1);
	if (number == SYS_read ? !kernel.has_input : !kernel.has_event)
		explore_sleep(call, 1, span ? &until : NULL);
	atomic_store(call, 0);
	if (number == SYS_epoll_pwait2)
		return take_event((struct epoll_event *)args[1]);
	return kernel.has_input ? 1 : -ERESTARTNOINTR;
}

long kernel_syscall(long number, long a, long b, long c __attribute__((unused)), long d,
		    long e __attribute__((unused)), long f __attribute__((unused)))
{
	switch (number) {
	case SYS_tgkill: /* the handler runs at once, and cuts a call short */
		explore_step();
		kthread_answer_kick(kernel.records[b - FIRST_TID]);
		end_call(b - FIRST_TID);
		return 0;
	case SYS_epoll_ctl:
		explore_step();
		kernel.watched = *(struct epoll_event *)d;
		if (kernel.has_input)
			kernel_give_input();
		return 0;
	case SYS_epoll_wait:
		explore_step();
		return take_event((struct epoll_event *)b);
	case SYS_membarrier:
		explore_step();
		explore_fence_all();
		return 0;
	case SYS_exit:
		atomic_store(&kthread_self()->tid, 0);
		explore_exit();
	case SYS_epoll_create1:
	case SYS_fcntl:
	case SYS_prctl:
	case SYS_sigaltstack:
	case SYS_clock_gettime:
		return 0;
	default:
		fatal("syscall %ld (%ld) is not modelled", number, a);
	}
}
