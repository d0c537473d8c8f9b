/* start.c - the constructor, which runs before libc's own and leaves weft dormant. */
#include <sys/auxv.h>

#include "arch/object.h"
#include "arch/patch.h"
#include "base/clock.h"
#include "base/options.h"
#include "base/text.h"
#include "numa/placement.h"
#include "preload/activate.h"
#include "preload/clocks.h"

enum { RSEQ_ORIGINAL_BYTES = 32, RSEQ_UNREGISTER = 1, RSEQ_SIGNATURE = 0x53053053 };

/* From glibc 2.35 on. */
extern const ptrdiff_t rseq_offset __asm__("__rseq_offset") __attribute__((weak));
extern const unsigned rseq_size __asm__("__rseq_size") __attribute__((weak));

static bool launched; /* by `weft run`, as this very process */

/* An rseq area belongs to a kernel thread. glibc gives one to a new thread only if its creator has
 * one. */
static void unregister_rseq(void)
{
	if (&rseq_size && rseq_size)
		sys(SYS_rseq, (char *)__builtin_thread_pointer() + rseq_offset,
		    MAX(rseq_size, RSEQ_ORIGINAL_BYTES), RSEQ_UNREGISTER, RSEQ_SIGNATURE);
}

static void note_launch(char **environment)
{
	const char *digits = environment_find(environment, "WEFT_RUN_PID");
	uint64_t pid;

	launched = digits && text_number(&digits, 10, &pid) && (long)pid == sys(SYS_getpid);
}

/* Before the program can ask how many CPUs it has. */
static void confine(void)
{
	char error[PLACEMENT_ERROR_BYTES];

	if (!placement_confine(&options, error))
		say("ignoring WEFT_CPUS and WEFT_NODES: %s", error);
}

__attribute__((constructor)) static void
start(int argc __attribute__((unused)), char **argv __attribute__((unused)), char **environment)
{
	void *vdso_clock = object_vdso_function("__vdso_clock_gettime");

	if (vdso_clock)
		clock_function = vdso_clock;
	clocks_init();
	if (!getauxval(AT_SECURE)) {
		options_import(environment);
		note_launch(environment);
		confine();
	}
	arch_hooks.dormant_clone = activate_at_clone;

	const char *obstacle = patch_thread_creation();

	if (obstacle)
		stay_dormant(obstacle, 0);
	else
		unregister_rseq();
}

__attribute__((destructor)) static void finish(void)
{
	if (launched && options.stats && !arch_active && !has_declined())
		say("dormant: the process made no thread");
}
