#include "advice/comparison.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

/* A busy process takes a policy up within half of this, and its threads move in the rest. */
#define SETTLING (500 * MILLISECOND)

enum { FEWEST_CALLS = 100 };

static unsigned index_of(const char *policy)
{
	unsigned i = 0;

	while (strcmp(policy_words[i], policy) != 0)
		i++;
	return i;
}

/* A child sets the policy once `*leash` is closed, as even SIGKILL does. */
static pid_t arrange_return(const struct target *target, const char *policy, int *leash)
{
	sigset_t all, before;
	int ends[2];
	char byte;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &before);
	pid_t child = pipe2(ends, O_CLOEXEC) ? -1 : fork();

	if (child < 0)
		die("cannot start the process that restores the policy: %s", g_strerror(errno));
	close(ends[!child]);
	if (child) {
		setpgid(child, child); /* out of reach of a signal to this job */
		sigprocmask(SIG_SETMASK, &before, NULL);
		*leash = ends[1];
		return child;
	}
	while (read(ends[0], &byte, 1) < 0 && errno == EINTR)
		continue;
	if (target_is_there(target))
		target_set_policy(target, index_of(policy));
	_exit(EXIT_SUCCESS);
}

static void settle(const struct target *target)
{
	process_outlives(target->handle, monotonic_ns() + SETTLING);
}

/* Its own policy comes before and after, so that a load which drifts favours neither. */
struct comparison comparison_make(struct target *target, int64_t span)
{
	const char *own = target_policy(target);
	struct comparison result = { .policies = { own,
						   strcmp(own, "kernel") ? "kernel" : "auto" } };
	int leash;

	snapshot_free(window_add(&result.windows[0], target, span / 2));
	signal(SIGCHLD, SIG_DFL);
	signal(SIGTSTP, SIG_IGN); /* or the other policy would last as long as the stop */
	pid_t child = arrange_return(target, own, &leash);

	target_set_policy(target, index_of(result.policies[1]));
	settle(target);
	snapshot_free(window_add(&result.windows[1], target, span));
	target_set_policy(target, index_of(own));
	close(leash);
	waitpid(child, NULL, 0);
	signal(SIGTSTP, SIG_DFL);
	settle(target);
	snapshot_free(window_add(&result.windows[0], target, span / 2));
	return result;
}

static double cpu_per_call(const struct window *window)
{
	return window->io_calls >= FEWEST_CALLS ? window->cpu_ns / window->io_calls : 0;
}

double comparison_ratio(const struct comparison *comparison)
{
	bool kernel_is_other = !strcmp(comparison->policies[1], "kernel");
	double kernel = cpu_per_call(&comparison->windows[kernel_is_other]);

	return kernel ? cpu_per_call(&comparison->windows[!kernel_is_other]) / kernel : 0;
}

json_t *comparison_json(const struct comparison *comparison)
{
	json_t *both = json_array();

	for (size_t i = 0; i < G_N_ELEMENTS(comparison->windows); i++) {
		const struct window *w = &comparison->windows[i];

		json_array_append_new(
			both,
			json_pack("{ss sf sf so sf}", "policy", comparison->policies[i],
				  "cpus_used", w->cpu_ns / w->seconds / SECOND,
				  "io_calls_per_second", w->io_calls / w->seconds,
				  "cpu_ns_per_io_call",
				  cpu_per_call(w) ? json_real(cpu_per_call(w)) : json_null(),
				  "kernel_switches_per_second", w->kernel_switches / w->seconds));
	}
	return both;
}

void comparison_print(const struct comparison *comparison)
{
	printf("  %-9s %9s %12s %11s %18s\n", "policy", "CPUs used", "I/O calls/s", "CPU a call",
	       "kernel switches/s");
	for (size_t i = 0; i < G_N_ELEMENTS(comparison->windows); i++) {
		const struct window *w = &comparison->windows[i];

		printf("  %-9s %9.2f %12.0f %11s %18.0f\n", comparison->policies[i],
		       w->cpu_ns / w->seconds / SECOND, w->io_calls / w->seconds,
		       cpu_per_call(w) ? duration_text(cpu_per_call(w)).text : "-",
		       w->kernel_switches / w->seconds);
	}
}
