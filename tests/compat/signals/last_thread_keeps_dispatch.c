/* A call that needs a single thread succeeds while that thread has its syscalls dispatched, and the
 * rule holds afterwards, at sites that have been used before too. */
#include "alone.h"
#include "skip.h"
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { ALLOW = SYSCALL_DISPATCH_FILTER_ALLOW, BLOCK = SYSCALL_DISPATCH_FILTER_BLOCK };
enum { ANSWER = -4242 };
static volatile char selector;
static void *volatile trapped_at;

long exempt_call(long argument, long number), other_call(long argument, long number);
extern const char after_exempt[], after_other[];
#define SITE(name)                                                                        \
	".p2align 4\n" #name "_call: .cfi_startproc\n mov %esi, %eax\n add $4096, %edx\n" \
	" syscall\nafter_" #name ": ret\n .cfi_endproc\n"
__asm__(".text\n" SITE(exempt) SITE(other) ".p2align 4");

static void answer(int signal __attribute__((unused)), siginfo_t *info, void *context)
{
	selector = ALLOW;
	trapped_at = info->si_call_addr;
	((ucontext_t *)context)->uc_mcontext.gregs[REG_RAX] = ANSWER;
}

static long unshare_while_blocked(int flags)
{
	selector = BLOCK;
	long result = exempt_call(flags, SYS_unshare);

	selector = ALLOW;
	return result;
}

static void check_rule(void)
{
	pid_t own = getpid();

	EQ(other_call(0, SYS_getpid), own);
	selector = BLOCK;
	EQ(exempt_call(0, SYS_getpid), own);
	EQ(other_call(0, SYS_getpid), ANSWER);
	EQ(trapped_at, after_other);
}

static void *do_nothing(void *unused)
{
	return unused;
}

int main(void)
{
	OK(sigaction(SIGSYS, &(struct sigaction){ .sa_sigaction = answer, .sa_flags = SA_SIGINFO },
		     NULL));
	join(start(do_nothing, 0));
	need(!prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, after_exempt, 1, &selector),
	     "syscall dispatch");
	check_rule();
	prove_alone(unshare_while_blocked);
	check_rule();
	join(start(do_nothing, 0));
	check_rule();
}
