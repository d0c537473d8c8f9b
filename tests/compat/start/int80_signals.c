/* The signal calls of the 32-bit table work on a thread's one mask and one set of actions. A
 * handler that is set through it runs in 32-bit mode, on an i386 frame. */
#include "int80.h"
#include <sched.h>
#include <ucontext.h>

enum { SIGNAL = 48, SIGACTION = 67, SGETMASK, SSETMASK, SIGSUSPEND = 72, SIGPENDING };
enum { READ = 3, SIGPROCMASK = 126, RT_SIGACTION = 174, SIGTIMEDWAIT = 177, SIGALTSTACK = 186 };
enum { TGKILL = 270, SIGTIMEDWAIT_TIME64 = 421, HAS_RESTORER = 0x04000000, CODE_32 = 0x23 };
#define BIT(signal) (1U << ((signal)-1))

/* The handler fills this in, and spoils registers that its return must restore. */
volatile struct {
	uint32_t runs, segment, sp, signal, value, interrupted_at;
} seen;
volatile uint32_t spinning;

void handler(void), full_handler(void), plain_restorer(void), full_restorer(void), spin(void);
__asm__(".pushsection .text\n .code32\n"
	"full_handler: mov 8(%esp), %eax\n mov 20(%eax), %eax\n mov %eax, seen + 16\n"
	"	mov 12(%esp), %eax\n mov 76(%eax), %eax\n mov %eax, seen + 20\n"
	"handler: mov %cs, seen + 4\n mov %esp, seen + 8\n mov 4(%esp), %eax\n"
	"	mov %eax, seen + 12\n incl seen\n"
	"	xor %ebx, %ebx\n pxor %xmm1, %xmm1\n fldz\n ret\n"
	"plain_restorer: pop %eax\n mov $119, %eax\n int $0x80\n"
	"full_restorer: mov $173, %eax\n int $0x80\n"
	"spin: movl $1, spinning\n 1: cmpl $0, spinning\n jne 1b\n ret\n"
	".code64\n .popsection");

static void set_full_action(int signal, void (*function)(void), uint32_t flags)
{
	static uint32_t action[5];

	memcpy(action,
	       (uint32_t[]){ LOW(function), SA_SIGINFO | HAS_RESTORER | flags, LOW(full_restorer),
			     0, 2 },
	       sizeof(action));
	EQ(call32(RT_SIGACTION, signal, LOW(action), 0, 8, 0), 0);
}

static void raise_and_check(int signal)
{
	long double x87 = 2.25L;
	long number = TGKILL, process = getpid();
	uint32_t runs = seen.runs;
	pid_t id = gettid();
	register double vector __asm__("xmm1") = 1.5;

	__asm__ volatile("int $0x80"
			 : "+a"(number), "+b"(process), "+x"(vector), "+t"(x87)
			 : "c"(id), "d"(signal)
			 : "rsi", "rdi", "memory");
	EQ(vector == 1.5 && x87 == 2.25L, 1);
	EQ(number, 0);
	EQ(process, getpid());
	EQ(seen.runs, runs + 1);
	EQ(seen.segment, CODE_32);
	EQ(seen.signal, signal);
	EQ(is_blocked(signal), 0);
}

static void *use_actions(void *unused)
{
	static uint32_t old_form[4], was[5];
	struct sigaction wide;

	raise_and_check(SIGHUP); /* set before the first thread */
	set_full_action(SIGUSR1, full_handler, 0);
	raise_and_check(SIGUSR1);
	EQ(*(const uint16_t *)(uintptr_t)(seen.interrupted_at - 2), 0x80cd);
	EQ(call32(RT_SIGACTION, SIGUSR1, 0, LOW(was), 8, 0), 0);
	EQ(was[0] == LOW(full_handler) && was[2] == LOW(full_restorer) && was[4] == 2, 1);
	EQ(was[1], SA_SIGINFO | HAS_RESTORER);
	OK(sigaction(SIGUSR1, NULL, &wide));
	EQ(wide.sa_flags, SA_SIGINFO | HAS_RESTORER);
	EQ(call32(RT_SIGACTION, SIGUSR1, 0, LOW(was), 4, 0), -EINVAL);
	EQ(call32(RT_SIGACTION, SIGUSR1, 1, 0, 8, 0), -EFAULT);

	memcpy(old_form,
	       (uint32_t[]){ LOW(handler), BIT(SIGINT), HAS_RESTORER, LOW(plain_restorer) },
	       sizeof(old_form));
	EQ(call32(SIGACTION, SIGUSR2, LOW(old_form), 0, 0, 0), 0);
	mask(SIG_BLOCK, SIGRTMAX);
	raise_and_check(SIGUSR2);
	EQ(is_blocked(SIGRTMAX), 1);
	EQ(call32(SIGACTION, SIGUSR2, 0, LOW(was), 0, 0), 0);
	EQ(memcmp(was, old_form, sizeof(old_form)), 0);
	EQ(call32(SIGNAL, SIGUSR2, LOW(SIG_IGN), 0, 0, 0), LOW(handler));
	EQ(call32(SIGNAL, SIGKILL, LOW(SIG_IGN), 0, 0, 0), -EINVAL);
	EQ(signal(SIGUSR2, SIG_DFL), SIG_IGN);

	pid_t child = OK(fork());

	raise_and_check(SIGUSR1);
	if (!child)
		_exit(0);
	EQ(reap(child), 0);
	return unused;
}

static void *use_masks(void *unused)
{
	static uint32_t set = BIT(SIGUSR1), old;
	uint32_t runs = seen.runs;

	mask(SIG_BLOCK, SIGRTMAX);
	mask(SIG_BLOCK, SIGINT);
	EQ(call32(SIGPROCMASK, SIG_SETMASK, LOW(&set), LOW(&old), 0, 0), 0);
	EQ(old, BIT(SIGINT));
	EQ(is_blocked(SIGUSR1) && is_blocked(SIGRTMAX) && !is_blocked(SIGINT), 1);
	EQ(call32(SIGPROCMASK, 77, LOW(&set), 0, 0, 0), -EINVAL);
	OK(raise(SIGUSR1));
	EQ(call32(SIGPENDING, LOW(&old), 0, 0, 0, 0), 0);
	EQ(old, set);
	EQ(call32(SIGSUSPEND, 0, 0, 0, 0, 0), -EINTR);
	EQ(seen.runs, runs + 1);
	EQ(is_blocked(SIGUSR1), 1);
	if (call32(SGETMASK, 0, 0, 0, 0, 0) == -ENOSYS) /* a kernel may lack these two */
		return unused;
	EQ(call32(SSETMASK, BIT(SIGINT), 0, 0, 0, 0), set);
	EQ(call32(SGETMASK, 0, 0, 0, 0, 0), BIT(SIGINT));
	EQ(is_blocked(SIGINT) && !is_blocked(SIGRTMAX), 1);
	return unused;
}

static void *wait_for_signal(void *unused)
{
	static uint32_t set[2] = { BIT(SIGUSR1) }, info[32], brief[2] = { 0, 1000 };
	static uint32_t padded[4] = { 0, 0, 1000, UINT32_MAX };

	mask(SIG_BLOCK, SIGUSR1);
	EQ(call32(SIGTIMEDWAIT, LOW(set), LOW(info), LOW(brief), 8, 0), -EAGAIN);
	EQ(call32(SIGTIMEDWAIT_TIME64, LOW(set), LOW(info), LOW(padded), 8, 0), -EAGAIN);
	EQ(pthread_sigqueue(pthread_self(), SIGUSR1, (union sigval){ .sival_int = 42 }), 0);
	EQ(call32(SIGTIMEDWAIT, LOW(set), LOW(info), 0, 8, 0), SIGUSR1);
	EQ(info[0] == SIGUSR1 && (int)info[2] == SI_QUEUE && (int)info[3] == getpid(), 1);
	EQ(info[5], 42);
	return unused;
}

static void *use_alternate_stack(void *unused)
{
	static char memory[64 * 1024];
	static uint32_t given[3], was[3];
	stack_t wide;

	memcpy(given, (uint32_t[]){ LOW(memory), 0, sizeof(memory) }, sizeof(given));
	EQ(call32(SIGALTSTACK, LOW(given), LOW(was), 0, 0, 0), 0);
	EQ(was[1], SS_DISABLE);
	set_full_action(SIGUSR1, full_handler, SA_ONSTACK);
	raise_and_check(SIGUSR1);
	CHECK(seen.sp - LOW(memory), <, sizeof(memory));
	OK(sigaltstack(NULL, &wide));
	EQ(wide.ss_sp == memory && wide.ss_size == sizeof(memory), 1);
	return unused;
}

static int ends[2];

static void *interrupt_reader(void *reader)
{
	for (int i = 0; i < 50; i++) {
		uint32_t runs = seen.runs;

		EQ(pthread_sigqueue(*(pthread_t *)reader, SIGUSR1,
				    (union sigval){ .sival_int = i }),
		   0);
		while (seen.runs == runs)
			sched_yield();
		EQ(seen.value, i);
	}
	put(ends[1], 'r');
	return NULL;
}

/* The handler of one signal waits in 32-bit mode while another is handled, and others run. */
static void *interrupt_spinner(void *spinner)
{
	uint32_t runs = seen.runs;

	while (!spinning)
		sched_yield();
	EQ(pthread_kill(*(pthread_t *)spinner, SIGUSR1), 0);
	while (seen.runs == runs)
		sched_yield();
	spinning = 0;
	return NULL;
}

static void *(*interrupter)(void *);
static _Atomic pthread_t target;

static void *await_target(void *unused __attribute__((unused)))
{
	while (!target)
		sched_yield();
	return interrupter(&(pthread_t){ target });
}

/* A 32-bit frame cannot return to libc, so these stay in this file while a signal may come. */
static void *read_through_signals(void *unused)
{
	static char got;
	int fd = ends[0];

	target = pthread_self();
	EQ(call32(READ, fd, LOW(&got), 1, 0, 0), 1);
	EQ(got, 'r');
	return unused;
}

static void *spin_in_handler(void *unused)
{
	target = pthread_self();
	EQ(call32(TGKILL, getpid(), gettid(), SIGUSR2, 0, 0), 0);
	return unused;
}

static void run_interrupted(void *(*function)(void *), void *(*by)(void *))
{
	target = 0;
	interrupter = by;
	pthread_t other = start(await_target, 0);

	run_on_low_stack(function);
	join(other);
}

static void take_signal(void)
{
	call32(TGKILL, getpid(), getpid(), SIGHUP, 0, 0);
	__asm__ volatile("mov %%fs:0, %%rax" : : : "rax");
	_exit(0);
}

/* An older kernel clears the TLS base at the return from a 32-bit handler. */
static void need_lasting_tls(void)
{
	static char stack[64 * 1024];
	static ucontext_t low;
	pid_t child = OK(fork());

	if (!child) {
		OK(getcontext(&low));
		low.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
		makecontext(&low, take_signal, 0);
		setcontext(&low);
	}
	need(!reap(child), "a return from 32-bit handlers that keeps the TLS base");
}

int main(void)
{
	need_32_bit_calls();
	set_full_action(SIGHUP, handler, 0);
	need_lasting_tls();
	run_on_low_stack(use_actions);
	run_on_low_stack(use_masks);
	run_on_low_stack(wait_for_signal);
	run_on_low_stack(use_alternate_stack);
	OK(pipe(ends));
	set_full_action(SIGUSR1, full_handler, SA_RESTART);
	set_full_action(SIGUSR2, spin, 0);
	run_interrupted(read_through_signals, interrupt_reader);
	run_interrupted(spin_in_handler, interrupt_spinner);
}
