/* If setuid works on some threads and fails on another, glibc aborts; it never reports success with
 * a thread still root. Every daemon that checks the result and then serves relies on that. */
#include "check.h"
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>

enum { NOBODY = 65534 };
static int ready[2];

static void *bystander(void *arg)
{
	put(ready[1], 'r');
	for (;;)
		pause();
	return arg;
}

static void *nothing(void *arg)
{
	return arg;
}

static void give_up_root(void)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct caps[2];
	OK(setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }));
	OK(pipe(ready));
	start(bystander, 0);
	get(ready[0]);
	OK(syscall(SYS_capget, &header, caps));
	caps[0].effective &= ~(1u << CAP_SETUID); /* on this thread only */
	OK(syscall(SYS_capset, &header, caps));
	if (setuid(NOBODY) == 0)
		EQ(geteuid(), NOBODY);
	_exit(0);
}

int main(void)
{
	if (geteuid() || seteuid(NOBODY) || seteuid(0))
		return puts("needs root"), 77;
	pid_t child = OK(fork());
	if (child == 0)
		give_up_root();
	int result = reap(child);
	join(start(nothing, 0)); /* a child that aborts reports no statistics */
	if (result != 0)
		EQ(result, -SIGABRT); /* refusing the call as a whole would be sound too */
}
