/* A filter may let a thread ask for and change only its own scheduling, which it names by 0. */
#include "filters.h"
#include <sched.h>
#include <sys/resource.h>

enum { THREADS = 12, LOWEST = 19, ASKERS = 2, REPEATS = 10 };

#define ONLY_ZERO(call, argument)                                                                  \
	BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),                     \
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 3),                             \
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[argument])), \
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 1, 0), BPF_STMT(BPF_RET | BPF_K, verdict)

static cpu_set_t usual_cpus;
static int usual_nice;
static _Atomic int started, done;

static void confine(unsigned flags, unsigned verdict)
{
	struct sock_filter code[] = {
		ONLY_ZERO(sched_getaffinity, 0),  ONLY_ZERO(sched_setaffinity, 0),
		ONLY_ZERO(sched_getscheduler, 0), ONLY_ZERO(getpriority, 1),
		ONLY_ZERO(setpriority, 1),	  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	EQ(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags,
		   &(struct sock_fprog){ COUNT(code), code }),
	   0);
}

static void *look_at_itself(void *index)
{
	cpu_set_t own;

	OK(sched_getaffinity(0, sizeof(own), &own));
	EQ(CPU_EQUAL(&own, &usual_cpus), 1);
	OK(sched_setaffinity(0, sizeof(own), &own));
	OK(sched_getscheduler(0));
	EQ(getpriority(PRIO_PROCESS, 0), usual_nice);
	if ((long)index % 2) {
		OK(setpriority(PRIO_PROCESS, 0, LOWEST));
		EQ(getpriority(PRIO_PROCESS, 0), LOWEST);
	}
	return NULL;
}

static void confined(long flags)
{
	join(start(look_at_itself, 0));
	confine(flags, SECCOMP_RET_KILL_PROCESS);
	run_threads(THREADS, look_at_itself);
	look_at_itself(NULL);
}

static void *keep_asking(void *unused)
{
	cpu_set_t own;

	for (long round = 0; !done; round++) {
		OK(sched_getaffinity(0, sizeof(own), &own));
		started += !round;
	}
	return unused;
}

static void confined_midway(long unused __attribute__((unused)))
{
	pthread_t askers[ASKERS];

	for (int i = 0; i < ASKERS; i++)
		askers[i] = start(keep_asking, 0);
	while (started < ASKERS)
		sleep_ms(1);
	confine(SECCOMP_FILTER_FLAG_TSYNC, SECCOMP_RET_ERRNO | EPERM);
	done = 1;
	for (int i = 0; i < ASKERS; i++)
		join(askers[i]);
}

int main(void)
{
	int failed = 0;

	need(prctl(PR_GET_SECCOMP) >= 0, "seccomp");
	OK(sched_getaffinity(0, sizeof(usual_cpus), &usual_cpus));
	usual_nice = getpriority(PRIO_PROCESS, 0);
	for (int i = 0; i < REPEATS; i++)
		failed |= fails_apart("midway", confined_midway, 0);
	return failed | fails_apart("for one thread", confined, 0) |
	       fails_apart("for all", confined, SECCOMP_FILTER_FLAG_TSYNC);
}
