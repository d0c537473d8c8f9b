/* hobble.c - runs a command with something forbidden, as container runtimes and systemd do.
 * Usage: hobble io_uring|locked-memory|patching|dispatch COMMAND... */
#include <err.h>
#include <errno.h>
#include <linux/securebits.h>
#include <seccomp.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

static void refuse(int number, unsigned conditions, struct scmp_arg_cmp condition)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

	if (seccomp_rule_add_array(filter, SCMP_ACT_ERRNO(EPERM), number, conditions, &condition) ||
	    seccomp_load(filter))
		errx(1, "the filter was refused");
}

static void forbid_locked_memory(void)
{
	/* With CAP_IPC_LOCK the limit would not count, so root gives up its powers at exec. */
	prctl(PR_SET_SECUREBITS, SECBIT_NOROOT);
	prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0);
	if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 0, 0 }))
		err(1, "RLIMIT_MEMLOCK");
}

int main(int argc, char **argv)
{
	const char *fault = argc > 2 ? argv[1] : "";

	if (!strcmp(fault, "io_uring"))
		refuse(SCMP_SYS(io_uring_setup), 0, SCMP_A0(SCMP_CMP_EQ, 0));
	else if (!strcmp(fault, "locked-memory"))
		forbid_locked_memory();
	else if (!strcmp(fault, "patching"))
		refuse(SCMP_SYS(mprotect), 1, SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, PROT_EXEC));
	else if (!strcmp(fault, "dispatch"))
		refuse(SCMP_SYS(prctl), 1, SCMP_A0(SCMP_CMP_EQ, PR_SET_SYSCALL_USER_DISPATCH));
	else
		errx(2, "usage: hobble io_uring|locked-memory|patching|dispatch COMMAND...");
	execvp(argv[2], argv + 2);
	err(127, "%s", argv[2]);
}
