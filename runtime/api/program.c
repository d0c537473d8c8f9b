#include "api/program.h"

#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <weft/version.h>

#include "api/host/streams.h"
#include "sched/carrier.h"
#include "sched/kernel/promote.h"
#include "sched/wait.h"
#include "syscall/call/private_call.h"
#include "syscall/thread/calls.h"

enum { SPINS = 64, YIELDS = 256 };

void mutex_contended(struct mutex *mutex)
{
	/* Yielding alone would never let a holder of lower priority run. */
	static const struct timespec nap = { 0, 50 * MICROSECOND };

	for (unsigned attempts = 0;
	     LOAD(&mutex->held, relaxed) || EXCHANGE(&mutex->held, true, acquire); attempts++) {
		if (attempts < SPINS)
			cpu_relax();
		else if (attempts % YIELDS)
			arch_program_syscall(SYS_sched_yield, 0, 0, 0, 0, 0);
		else
			arch_program_syscall(SYS_nanosleep, (long)&nap, 0, 0, 0, 0);
	}
}

/* Not inlined, or the compiler may turn it into calloc. */
__attribute__((noinline)) void *program_alloc(size_t size)
{
	/* Volatile, as the compiler may assume that malloc and free leave errno alone. */
	volatile int *error = &errno;
	int saved = *error;

	if (checks_races())
		checkers_ignore_writes(true);
	void *memory = malloc(size);

	if (checks_races())
		checkers_ignore_writes(false);
	*error = saved;
	return memory;
}

void program_free(void *memory)
{
	volatile int *error = &errno;
	int saved = *error;

	if (checks_races())
		checkers_ignore_writes(true);
	free(memory);
	if (checks_races())
		checkers_ignore_writes(false);
	*error = saved;
}

static int add_thread_locals(struct dl_phdr_info *object, size_t size __attribute__((unused)),
			     void *total)
{
	for (const Elf64_Phdr *h = object->dlpi_phdr; h < object->dlpi_phdr + object->dlpi_phnum;
	     h++)
		if (h->p_type == PT_TLS)
			*(size_t *)total += h->p_memsz + h->p_align;
	return 0;
}

/* glibc takes the thread's record and its thread-locals out of the stack. */
static size_t stack_overhead(void)
{
	static _Atomic size_t known;
	size_t total = LOAD(&known, relaxed);

	if (!total) {
		total = 16 * KIB;
		dl_iterate_phdr(add_thread_locals, &total);
		STORE(&known, total, relaxed);
	}
	return total;
}

int program_start_thread(void *(*function)(void *), void *argument, size_t stack_size)
{
	pthread_attr_t attributes;
	pthread_t thread;
	int saved = errno;

	stack_size = checked_stack_size(stack_size) + stack_overhead();
	pthread_attr_init(&attributes);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attributes, ALIGN_UP(stack_size, PAGE_BYTES));
	int error = pthread_create(&thread, &attributes, function, argument);

	pthread_attr_destroy(&attributes);
	errno = saved;
	return -error;
}

static void *do_nothing(void *unused)
{
	return unused;
}

PER_ACTIVATION _Atomic unsigned program_era;

/* The first thread activates weft. If it cannot, the runtime has said why. */
int program_begin_era(void)
{
	static _Atomic bool stays_dormant;
	static _Atomic unsigned eras;
	unsigned none = 0;

	if (!arch_active && !LOAD(&stays_dormant, acquire)) {
		int saved = errno,
		    error = program_start_thread(do_nothing, NULL, DEFAULT_STACK_BYTES);

		if (!arch_active && !error)
			error = -pthread_atfork(NULL, NULL, process_zero_activation);
		errno = saved;
		if (!arch_active && error)
			return error;
		STORE(&stays_dormant, !arch_active, release);
	}
	cancel_spares_output = streams_may_own_output;
	CAS(&program_era, &none, FETCH(add, &eras, 1, relaxed) + 1);
	return 0;
}

static long call_has_own_state(struct thread *self)
{
	return thread_has_own_state(self);
}

bool program_has_own_state(void)
{
	return private_call(call_has_own_state, 0, 0, 0);
}

HOT_PATH static long call_wake(struct thread *self)
{
	thread_wake((struct thread *)self->context.args[1]);
	return 0;
}

void program_wake(struct thread *t)
{
	private_call(call_wake, (long)t, 0, 0);
}

void program_set_name(const char name[THREAD_NAME_BYTES])
{
	if (likely(arch_active))
		__builtin_memcpy(program_thread()->name, name, THREAD_NAME_BYTES);
	else
		sys(SYS_prctl, PR_SET_NAME, name);
}

int weft_active(void)
{
	program_prepare();
	return arch_active != 0;
}

const char *weft_version(void)
{
	return WEFT_VERSION;
}

int64_t weft_now(void)
{
	return clock_now();
}

int64_t weft_after(int64_t span)
{
	return clock_after(span);
}

/* Unlike sched_yield, it keeps the CPU when the carrier has nothing else to run. */
static long call_yield(struct thread *self)
{
	self->context.result = 0;
	return runs_promoted() ? sys(SYS_sched_yield) : step_then(self, STEP_YIELD, NULL);
}

void weft_yield(void)
{
	if (likely(arch_active))
		private_call(call_yield, 0, 0, 0);
	else
		sys(SYS_sched_yield);
}
