/* A child made with CLONE_SIGHAND sees and sets the program's actions through `int $0x80` too, and
 * after any such call. */
#include "sharer.h"
#include "start/int80.h"
#include <asm/prctl.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <sys/time.h>

enum { FORK = 2, EXECVE = 11, GETPID = 20, KILL = 37, SIGNAL = 48, SIGPROCMASK = 126 };
enum { RT_SIGACTION = 174, SIGALTSTACK = 186, HAS_RESTORER = 0x04000000, CODE_32 = 0x23 };
enum { READ = 3, FUTEX = 240, ALARMS = 50 };

volatile uint32_t handler_segment;

void narrow_handler(void), narrow_restorer(void);
__asm__(".pushsection .text\n .code32\n"
	"narrow_handler: mov %cs, handler_segment\n ret\n"
	"narrow_restorer: mov $173, %eax\n int $0x80\n"
	".code64\n .popsection");

static void use_actions(void)
{
	static uint32_t was[5];

	EQ(call32(RT_SIGACTION, SIGSEGV, 0, LOW(was), 8, 0), 0);
	EQ(was[0], LOW(note));
	EQ(call32(RT_SIGACTION, SIGSEGV, 1, 0, 8, 0), -EFAULT);
	EQ(call32(SIGNAL, SIGBUS, LOW(SIG_IGN), 0, 0, 0), LOW(note));
	EQ(signal(SIGBUS, note), SIG_IGN);
}

static void use_mask(void)
{
	static uint32_t set = 1U << (SIGSYS - 1), old = 1;

	EQ(call32(SIGPROCMASK, SIG_BLOCK, LOW(&set), LOW(&old), 0, 0), 0);
	EQ(old, 0);
	EQ(is_blocked(SIGSYS), 1);
}

static void use_alternate_stack(void)
{
	static char memory[64 * 1024];
	static uint32_t given[3], was[3];

	memcpy(given, (uint32_t[]){ LOW(memory), 0, sizeof(memory) }, sizeof(given));
	for (int round = 0; round < 2; round++) {
		EQ(call32(SIGALTSTACK, LOW(given), LOW(was), 0, 0, 0), 0);
		EQ(was[1], round ? 0 : SS_DISABLE);
	}
}

static atomic_int alarms;

static void count_alarm(int signal __attribute__((unused)))
{
	alarms++;
}

/* A handler without SA_RESTART ends a read, but neither a call that does not wait nor a wait for a
 * priority-inheriting lock. */
static void be_interrupted(void)
{
	static uint32_t word, until[2];
	struct timespec now;
	int ends[2];

	OK(pipe(ends));
	on_signal(SIGALRM, count_alarm, 0);
	OK(setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 2000 }, { 0, 2000 } }, NULL));
	EQ(call32(READ, ends[0], LOW(&word), 1, 0, 0), -EINTR);
	while (alarms < ALARMS)
		OK(call32(GETPID, 0, 0, 0, 0, 0));
	OK(clock_gettime(CLOCK_REALTIME, &now));
	until[0] = now.tv_sec + (now.tv_nsec >= 900000000);
	until[1] = (now.tv_nsec + 100000000) % 1000000000;
	word = getppid();
	EQ(call32(FUTEX, LOW(&word), FUTEX_LOCK_PI, 0, LOW(until), 0), -ETIMEDOUT);
	OK(setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL));
	on_signal(SIGALRM, note, 0);
}

static void have_child(void)
{
	pid_t child = OK(call32(FORK, 0, 0, 0, 0, 0));

	if (!child) {
		expect_all(note);
		_exit(!is_blocked(SIGSYS));
	}
	EQ(await_child(child), 0);
}

/* An older kernel clears the TLS base at the return from a 32-bit handler. */
static void *run_narrow_handler(void *unused)
{
	static uint32_t action[5];
	static uintptr_t tls;

	memcpy(action,
	       (uint32_t[]){ LOW(narrow_handler), SA_SIGINFO | HAS_RESTORER, LOW(narrow_restorer),
			     0, 0 },
	       sizeof(action));
	handler_segment = 0;
	EQ(call32(RT_SIGACTION, SIGUSR1, LOW(action), 0, 8, 0), 0);
	OK(syscall(SYS_arch_prctl, ARCH_GET_FS, &tls));
	EQ(call32(KILL, getpid(), SIGUSR1, 0, 0, 0), 0);
	__asm__ volatile("syscall"
			 : "=a"(unused)
			 : "a"(SYS_arch_prctl), "D"(ARCH_SET_FS), "S"(tls)
			 : "rcx", "r11", "memory");
	EQ(handler_segment, CODE_32);
	EQ(is_blocked(SIGUSR1), 0);
	return unused;
}

static int make_calls(void *unused __attribute__((unused)))
{
	EQ(call32(GETPID, 0, 0, 0, 0, 0), getpid());
	expect_all(note);
	use_actions();
	be_interrupted();
	use_mask();
	have_child();
	call_keeping_registers(run_narrow_handler);
	use_alternate_stack();
	call_keeping_registers(run_narrow_handler);
	EQ(call32(EXECVE, LOW(""), 0, 0, 0, 0), -ENOENT);
	EQ(is_blocked(SIGSYS), 1);
	on_signal(SIGUSR1, note, 0);
	expect_all(note);
	return 0;
}

int main(void)
{
	need_32_bit_calls();
	run_sharer(make_calls);
}
