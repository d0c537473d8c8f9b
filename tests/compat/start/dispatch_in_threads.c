/* Each thread may have its own syscalls dispatched to a handler, as emulators do. */
#include "skip.h"
#include <linux/audit.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

enum { ALLOW = SYSCALL_DISPATCH_FILTER_ALLOW, BLOCK = SYSCALL_DISPATCH_FILTER_BLOCK };
enum { OFF, OUTSIDE, INSIDE, CODE_DISPATCH = 2, ANSWER = -4242, GETPID_32 = 20 };

static __thread volatile char selector;
static __thread siginfo_t seen;
static __thread greg_t seen_ip, seen_rcx, seen_number;
static pthread_barrier_t barrier;
static int has_32_bit_calls;

/* A site that can be patched, and so is after its first call. */
long get_pid(void);
extern const char after_get_pid[];
__asm__(".text\n.p2align 4\nget_pid: .cfi_startproc\n mov $39, %eax\n syscall\n"
	"after_get_pid: ret\n .cfi_endproc\n.p2align 4");

static int get_pid_32(void)
{
	int result = GETPID_32;

	__asm__ volatile("int $0x80" : "+a"(result) : : "r8", "r9", "r10", "r11", "memory");
	return result;
}

static void answer(int signal __attribute__((unused)), siginfo_t *info, void *context)
{
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;

	selector = ALLOW;
	seen = *info;
	seen_ip = registers[REG_RIP];
	seen_rcx = registers[REG_RCX];
	seen_number = registers[REG_RAX];
	registers[REG_RAX] = ANSWER;
}

static int dispatch(long mode, const void *from, long size, const volatile char *by)
{
	return prctl(PR_SET_SYSCALL_USER_DISPATCH, mode, from, size, by);
}

static void expect_dispatched(void)
{
	selector = BLOCK;
	EQ(get_pid(), ANSWER);
	EQ(seen.si_code, CODE_DISPATCH);
	EQ(seen.si_syscall, SYS_getpid);
	EQ(seen.si_arch, AUDIT_ARCH_X86_64);
	EQ(seen.si_call_addr, after_get_pid);
	EQ(seen_ip, after_get_pid);
	EQ(seen_rcx, after_get_pid);
	EQ(seen_number, SYS_getpid);
}

static void expect_made(void)
{
	selector = BLOCK;
	long result = get_pid();

	selector = ALLOW;
	EQ(result, getpid());
}

static void *inherit_nothing(void *arg)
{
	expect_made();
	return arg;
}

/* Every other thread has it on. */
static void *take_turns(void *index)
{
	if ((long)index % 2)
		OK(dispatch(OUTSIDE, NULL, 0, &selector));
	for (int round = 0; round < 20; round++) {
		pthread_barrier_wait(&barrier);
		EQ(get_pid(), getpid());
		(long)index % 2 ? expect_dispatched() : expect_made();
	}
	return NULL;
}

static void *try_ranges(void *arg)
{
	OK(dispatch(OUTSIDE, after_get_pid, 1, &selector));
	expect_made();
	OK(dispatch(OUTSIDE, get_pid, after_get_pid - (char *)get_pid, &selector));
	expect_dispatched();
	FAILS(dispatch(OFF, NULL, 1, NULL), EINVAL);
	FAILS(dispatch(OUTSIDE, after_get_pid, -1, &selector), EINVAL);
	FAILS(dispatch(OUTSIDE, NULL, 0, (char *)-4096L), EFAULT);
	FAILS(dispatch(99, NULL, 0, &selector), EINVAL);
	expect_dispatched();
	if (!dispatch(INSIDE, after_get_pid, 1, NULL)) { /* since Linux 6.17 */
		expect_dispatched();
		OK(dispatch(INSIDE, after_get_pid + 1, 1, NULL));
		expect_made();
	}
	OK(dispatch(OFF, NULL, 0, NULL));
	expect_made();
	return arg;
}

static void try_32_bit_call(void)
{
	EQ(get_pid_32(), getpid());
	selector = BLOCK;
	EQ(get_pid_32(), ANSWER);
	EQ(seen.si_syscall, GETPID_32);
	EQ(seen.si_arch, AUDIT_ARCH_I386);
}

/* No handler saves it. Returns the signal that has ended the child. */
static int end_by_selector(const volatile char *bad)
{
	pid_t child = OK(fork());

	if (!child) {
		join(start(inherit_nothing, 0));
		on_signal(SIGSEGV, _exit, 0);
		on_signal(SIGSYS, _exit, 0);
		OK(dispatch(OUTSIDE, NULL, 0, bad));
		_exit(0);
	}
	return -reap(child);
}

int main(void)
{
	OK(setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }));
	need(!dispatch(OFF, NULL, 0, NULL), "syscall dispatch");
	pid_t child = OK(fork());

	if (!child)
		_exit(get_pid_32() != getpid());
	has_32_bit_calls = !reap(child);
	OK(sigaction(SIGSYS, &(struct sigaction){ .sa_sigaction = answer, .sa_flags = SA_SIGINFO },
		     NULL));
	EQ(pthread_barrier_init(&barrier, NULL, 6), 0);
	run_threads(6, take_turns);
	join(start(try_ranges, 0));
	OK(dispatch(OUTSIDE, NULL, 0, &selector));
	join(start(inherit_nothing, 0));
	if (has_32_bit_calls)
		try_32_bit_call();
	EQ(end_by_selector("neither"), SIGSYS);
	EQ(end_by_selector(mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)), SIGSEGV);
	expect_dispatched();
}
