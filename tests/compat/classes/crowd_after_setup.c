/* A setting that the main thread makes, or is refused, does not make later threads any dearer.
 * Daemons harden and tune themselves at start-up, often after a library has started a thread. */
#include "virtual.h"
#include <sys/prctl.h>
#include <sys/resource.h>

enum { NO_NEW_PRIVS, KEEPCAPS, REFUSED_POLICY, ALL_CPUS, SETTINGS };
static const char *names[] = { "no_new_privs", "keepcaps", "refused real-time policy", "all CPUs" };

static void daemon_with(long setting)
{
	cpu_set_t set = present_cpu();

	if (setting == REFUSED_POLICY) {
		OK(setrlimit(RLIMIT_RTPRIO, &(struct rlimit){ 0, 0 }));
		become_ordinary_user();
	}
	if (setting == ALL_CPUS) /* as if started under taskset */
		OK(sched_setaffinity(0, sizeof set, &set));
	start(idle_for_good, 0);
	if (setting == NO_NEW_PRIVS)
		OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	if (setting == KEEPCAPS)
		OK(prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0));
	if (setting == REFUSED_POLICY)
		FAILS(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 10 }), EPERM);
	if (setting == ALL_CPUS) {
		memset(&set, 0xff, sizeof set);
		OK(sched_setaffinity(0, sizeof set, &set));
	}
	crowd_stays_virtual(NULL, NULL);
}

int main(void)
{
	int failed = 0;

	for (int i = 0; i < SETTINGS; i++)
		failed |= fails_apart(names[i], daemon_with, i);
	return failed;
}
