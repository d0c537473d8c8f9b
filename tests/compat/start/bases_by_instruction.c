/* A thread may set its FS and GS bases with no syscall. They last through waits, preemption and
 * handlers, and its children get them. WebAssembly engines save the GS base, set it, and put it
 * back.
 */
#include "skip.h"
#include <asm/hwcap2.h>
#include <asm/prctl.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/auxv.h>
#include <sys/syscall.h>

enum { THREADS = 8, ROUNDS = 20, WORDS = 64, UNMAPPED = 4096 };

static long memory[THREADS][WORDS];
static __thread volatile long base_in_handler;

static long gs_base(void)
{
	long base;

	__asm__ volatile("rdgsbase %0" : "=r"(base));
	return base;
}

static void set_gs_base(long base)
{
	__asm__ volatile("wrgsbase %0" : : "r"(base) : "memory");
}

static void note_base(int signal __attribute__((unused)))
{
	base_in_handler = gs_base();
}

static void *expect_base(void *base)
{
	long asked = -1;

	EQ(gs_base(), base);
	sleep_ms(1);
	OK(syscall(SYS_arch_prctl, ARCH_GET_GS, &asked));
	EQ(asked, base);
	EQ(gs_base(), base);
	return NULL;
}

static void *expect_none(void *unused)
{
	long asked = -1;

	OK(syscall(SYS_arch_prctl, ARCH_GET_GS, &asked));
	EQ(asked, 0);
	return unused;
}

static void spin_with(long base, int ms)
{
	for (long end = now_ms() + ms; now_ms() < end;)
		EQ(gs_base(), base);
}

/* The memory is zero, full of pointers, or not there. */
static long choose_base(long me)
{
	for (int i = 0; i < WORDS; i++)
		memory[me][i] = me % 4 == 1 ? (long)memory : 0;
	return me % 4 == 2 ? UNMAPPED : me % 4 == 3 ? 0 : (long)memory[me];
}

static void *keep_base(void *me)
{
	const long base = choose_base((long)me), id = gettid();

	set_gs_base(base);
	spin_with(base, 30);
	for (int round = 0; round < ROUNDS; round++) {
		expect_base((void *)base);
		base_in_handler = -1;
		OK(raise(SIGUSR1));
		EQ(base_in_handler, base);
		EQ(gettid(), id);
	}
	join(start(expect_base, base));
	if (!me)
		EQ(fails_apart("child", (void (*)(long))(void (*)(void))expect_base, base), 0);
	return NULL;
}

static void *borrow_base(void *me)
{
	const long id = gettid();

	for (int round = 0; round < 20 * ROUNDS; round++) {
		long saved = gs_base();

		if (round % 2)
			set_gs_base((long)memory[(long)me]);
		round % 8 ? sched_yield() : usleep(1);
		set_gs_base(saved);
		EQ(gettid(), id);
	}
	return expect_none(NULL);
}

/* With no call into libc meanwhile, but one that uses no TLS. */
static void *move_tls(void *me)
{
	const struct timespec span = { 0, 100000 };
	long usual, other = (long)&memory[(long)me][WORDS / 2], found = other;

	__asm__ volatile("rdfsbase %0; wrfsbase %1" : "=&r"(usual) : "r"(other) : "memory");
	for (int round = 0; round < ROUNDS && found == other; round++) {
		syscall(SYS_nanosleep, &span, NULL);
		__asm__ volatile("rdfsbase %0" : "=r"(found));
	}
	__asm__ volatile("wrfsbase %0" : : "r"(usual) : "memory");
	EQ(found, other);
	return expect_none(NULL);
}

int main(void)
{
	need(getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE, "the instructions");
	on_signal(SIGUSR1, note_base, 0);
	run_threads(THREADS, keep_base);
	run_threads(THREADS, expect_none);
	run_threads(THREADS, borrow_base);
	run_threads(THREADS, move_tls);
	FAILS(syscall(SYS_arch_prctl, ARCH_SET_GS, -1L), EPERM);
	expect_none(NULL);
}
