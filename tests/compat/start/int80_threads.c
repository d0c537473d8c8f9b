/* Through the 32-bit table a thread can make threads and processes, run a program, wait on a futex
 * with a timeout, and register a robust list and an rseq area. */
#include "int80.h"
#include <asm/ldt.h>
#include <linux/futex.h>
#include <linux/sched.h>
#include <sys/rseq.h>

enum { EXECVE = 11, CLONE = 120, VFORK = 190, FUTEX = 240, GET_THREAD_AREA = 244, RSEQ = 386 };
enum { SET_ROBUST_LIST = 311, GET_ROBUST_LIST, EXECVEAT = 358, CLONE3 = 435, TLS_ENTRY = 12 };
enum { MARK = 0x1234, STACK_BYTES = 16384 };
#define THREAD_FLAGS                                                                        \
	(CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM | \
	 CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID)

static _Alignas(16) char stack[STACK_BYTES];
static volatile uint32_t alive;
volatile struct {
	uint64_t sp, rsi, r8, id;
} child_saw;
struct user_desc child_tls;
uint32_t reads_tls;

/* The child notes its registers, and ends with status 7. */
static int clone32(int number, uint32_t a, uint32_t b, uint32_t tls)
{
	register long r8 __asm__("r8") = MARK;

	__asm__ volatile(
		"int $0x80\n test %%eax, %%eax\n jnz 1f\n"
		"mov %%rsp, child_saw\n mov %%rsi, child_saw + 8\n mov %%r8, child_saw + 16\n"
		"movq $0, -256(%%rsp)\n mov $224, %%eax\n int $0x80\n"
		"mov %%rax, child_saw + 24\n cmpl $0, reads_tls\n je 2f\n"
		"mov $244, %%eax\n mov $child_tls, %%ebx\n int $0x80\n"
		"2: mov $1, %%eax\n mov $7, %%ebx\n int $0x80\n 1:"
		: "+a"(number)
		: "b"(a), "c"(b), "d"(LOW(&alive)), "S"((long)tls), "D"(LOW(&alive)), "r"(r8)
		: "memory");
	return number;
}

static void await_thread(int id, uint32_t tls)
{
	CHECK(id, >, 0);
	while (alive)
		call32(FUTEX, LOW(&alive), FUTEX_WAIT, id, 0, 0);
	EQ(child_saw.id, id);
	EQ(child_saw.sp, stack + STACK_BYTES);
	EQ(child_saw.rsi, tls);
	EQ(child_saw.r8, MARK);
}

static void *make_children(void *unused)
{
	static struct clone_args arguments;

	await_thread(clone32(CLONE, THREAD_FLAGS, LOW(stack + STACK_BYTES), MARK), MARK);
	arguments = (struct clone_args){ .flags = THREAD_FLAGS,
					 .child_tid = LOW(&alive),
					 .parent_tid = LOW(&alive),
					 .stack = LOW(stack),
					 .stack_size = STACK_BYTES };
	int id = clone32(CLONE3, LOW(&arguments), sizeof(arguments), MARK);

	if (id != -ENOSYS || syscall(CLONE3, NULL, 0) != -1 || errno != ENOSYS) /* as in Docker */
		await_thread(id, MARK);
	EQ(reap(OK(clone32(CLONE, SIGCHLD, 0, 0))), 7);
	id = OK(clone32(VFORK, 0, 0, 0));
	EQ(child_saw.id, id);
	EQ(reap(id), 7);
	return unused;
}

static void *give_segment(void *unused)
{
	static struct user_desc given = { TLS_ENTRY, MARK, 0xfffff, .seg_32bit = 1 };
	static struct user_desc own = { .entry_number = TLS_ENTRY };

	child_tls.entry_number = TLS_ENTRY;
	reads_tls = 1;
	await_thread(
		clone32(CLONE, THREAD_FLAGS | CLONE_SETTLS, LOW(stack + STACK_BYTES), LOW(&given)),
		LOW(&given));
	EQ(child_tls.base_addr, MARK);
	EQ(call32(GET_THREAD_AREA, LOW(&own), 0, 0, 0, 0), 0);
	EQ(own.base_addr, 0);
	return unused;
}

static uint32_t words[4], settings[2];

static void *execute(void *at)
{
	memcpy(words, (uint32_t[]){ LOW("sh"), LOW("-c"), LOW("exit $STATUS"), 0 }, sizeof(words));
	settings[0] = LOW("STATUS=5");
	EQ(call32(EXECVE, LOW("/nowhere"), LOW(words), 0, 0, 0), -ENOENT);
	EQ(call32(EXECVE, LOW("/bin/sh"), 1, 0, 0, 0), -EFAULT);
	if (at)
		_exit(call32(EXECVEAT, AT_FDCWD, LOW("/bin/sh"), LOW(words), LOW(settings), 0));
	_exit(call32(EXECVE, LOW("/bin/sh"), LOW(words), LOW(settings), 0, 0));
}

static void *wait_with_timeout(void *unused)
{
	static uint32_t word, timeout[4] = { 0, 20 * 1000 * 1000, UINT32_MAX, UINT32_MAX };
	long began = now_ms();

	EQ(call32(FUTEX, LOW(&word), FUTEX_WAIT_PRIVATE, 0, LOW(timeout), 0), -ETIMEDOUT);
	CHECK(now_ms() - began, >=, 20);
	EQ(call32(FUTEX, LOW(&word), FUTEX_WAIT_PRIVATE, 0, LOW(timeout + 2), 0), -EINVAL);
	EQ(call32(FUTEX, LOW(&word), FUTEX_WAIT_PRIVATE, 0, 4, 0), -EFAULT);
	return unused;
}

static struct {
	volatile uint32_t word;
	uint32_t next;
} lock;

static void *end_with_lock(void *unused)
{
	static uint32_t head[3], was[2];

	memcpy(head, (uint32_t[]){ LOW(&lock.next), -4, 0 }, sizeof(head));
	lock.next = LOW(head);
	lock.word = gettid();
	EQ(call32(SET_ROBUST_LIST, LOW(head), 2 * sizeof(head), 0, 0, 0), -EINVAL);
	EQ(call32(SET_ROBUST_LIST, LOW(head), sizeof(head), 0, 0, 0), 0);
	EQ(call32(GET_ROBUST_LIST, 0, LOW(&was[0]), LOW(&was[1]), 0, 0), 0);
	EQ(was[0], LOW(head));
	return unused;
}

static void *register_again(void *unused)
{
	char *area = (char *)__builtin_thread_pointer() + __rseq_offset;

	if (__rseq_size)
		EQ(call32(RSEQ, LOW(area), __rseq_size < 32 ? 32 : __rseq_size, 0, RSEQ_SIG, 0),
		   -EBUSY);
	return unused;
}

static void *call_without_stack(void *unused)
{
	static uint32_t word, timeout[2];
	long number = FUTEX;

	__asm__ volatile("mov %%rsp, %%r12\n xor %%esp, %%esp\n int $0x80\n mov %%r12, %%rsp"
			 : "+a"(number)
			 : "b"(LOW(&word)), "c"(FUTEX_WAIT_PRIVATE), "d"(0), "S"(LOW(timeout))
			 : "r12", "memory");
	EQ(number, -ETIMEDOUT);
	return unused;
}

int main(void)
{
	need_32_bit_calls();
	join(start(make_children, 0));
	join(start(give_segment, 0));
	for (long at = 0; at < 2; at++) {
		pid_t child = OK(fork());

		if (!child)
			join(start(execute, at));
		EQ(reap(child), 5);
	}
	join(start(wait_with_timeout, 0));
	join(start(call_without_stack, 0));
	join(start(end_with_lock, 0));
	EQ(lock.word, FUTEX_OWNER_DIED);
	run_on_low_stack(register_again);
}
