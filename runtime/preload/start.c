/* start.c - the constructor, which runs before libc's own and leaves weft dormant. */
#include <sys/auxv.h>

#include "arch/patch/object.h"
#include "arch/patch/patch.h"
#include "base/clock.h"
#include "base/options.h"
#include "base/text.h"
#include "numa/placement.h"
#include "preload/activate.h"
#include "preload/clocks.h"
#include "preload/early_filter.h"
#include "preload/libc_symbols.h"
#include "preload/locks.h"
#include "preload/obstacle.h"
#include "preload/rseq_users.h"
#include "preload/sanitizer.h"
#include "preload/selection.h"
#include "preload/timeouts.h"
#include "preload/unit_filter.h"
#include "sched/trace.h"
#include "syscall/thread/last_thread.h"

static bool launched; /* by `weft run`, as this very process */

static void note_launch(char **environment)
{
	const char *digits = environment_find(environment, "WEFT_RUN_PID");
	uint64_t pid;

	launched = digits && text_number(&digits, 10, &pid) && (long)pid == sys(SYS_getpid);
}

/* Before the program can ask how many CPUs it has. */
static void confine(char **environment)
{
	char error[PLACEMENT_ERROR_BYTES];

	if (!placement_confine(&options, error))
		say("ignoring WEFT_CPUS and WEFT_NODES: %s", error);
	else
		options_retire_relative(environment);
}

/* No code is patched, so weft never hears of the program again. Somebody has asked for that, so it
 * is no failure under the `require` option. */
static bool stays_out(char **argv, char **environment)
{
	const char *reason = selection_excludes(argv, environment);

	if (!reason)
		return false;
	if (options.verbose || (launched && options.stats))
		say("using kernel threads in %s: %s", argv && argv[0] ? argv[0] : "", reason);
	launched = false;
	is_excluded = true;
	if (!sanitizer_is_present())
		locks_init(); /* the exported functions lead to libc's */
	return true;
}

__attribute__((constructor)) static void start(int argc __attribute__((unused)), char **argv,
					       char **environment)
{
	void *vdso_clock = object_vdso_function("__vdso_clock_gettime");

	stderr_note(environment_find(environment, "JOURNAL_STREAM"));
	unit_filter_note(environment);
	sanitizer_let_lead();
	if (vdso_clock)
		clock_use_vdso(vdso_clock);
	clocks_init();
	early_filter_init();
	timeouts_init();
	patch_hooks = (struct patch_hooks){ arch_entry_narrow, arch_entry_wide, NULL };
	arch_hooks.dormant_clone = activate_at_clone;
	if (!getauxval(AT_SECURE)) {
		trace_import_mark(environment_find(environment, TRACE_MARK_VARIABLE));
		options_import(environment);
		note_launch(environment);
		if (stays_out(argv, environment))
			return;
		confine(environment);
	}
	patch_hooks.libc_syscall = libc_symbol("syscall");
	const char *obstacle = sanitizer_is_present() ? "the program is built with a sanitizer" :
			       locks_init()	      ?:
							patch_thread_creation();

	if (obstacle)
		stay_dormant(obstacle, 0);
	else if (!obstacle_at_start())
		rseq_users_watch();
}

__attribute__((destructor)) static void finish(void)
{
	if (launched && options.stats && !arch_active && !has_declined() && !last_departure &&
	    !early_filter_is_fatal())
		say("dormant: the process made no thread");
}
