/* A syscall instruction changes only rax, rcx and r11, whether or not it blocks: vector
 * registers, other registers, the carry flag and the red zone all survive. */
#include "check.h"
#include <sys/syscall.h>

#define EACH_OF_16 ".irp i,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
#define EACH_GPR ".irp i,8,9,10,12,13,14,15\n"
/* Byte offsets: xmm at 0, red zone at 256, general registers at 384, ymm halves at 512. */
struct state {
	long in[96], out[96], avx;
	char carry;
};

static long checked_syscall(long seed, long number, long a, long b, long c)
{
	struct state s = { .avx = __builtin_cpu_supports("avx") };
	for (int i = 0; i < 96; i++)
		s.in[i] = s.out[i] = (seed * 96 + i) * 0x0101010101;
	long di = a, si = b, dx = c;
	__asm__ volatile(
		"lea -256(%%rsp), %%rsp\n" /* step over the compiler's own red zone */
		EACH_OF_16 "movdqu 16*\\i(%%rbx), %%xmm\\i\n"
		"mov 256+8*\\i(%%rbx), %%rcx\n mov %%rcx, -128+8*\\i(%%rsp)\n.endr\n" EACH_GPR
		"mov 384+8*\\i(%%rbx), %%r\\i\n.endr\n"
		"cmpq $0, 1536(%%rbx)\n je 1f\n" EACH_OF_16
		"vinsertf128 $1, 512+16*\\i(%%rbx), %%ymm\\i, %%ymm\\i\n.endr\n"
		"1: stc\n syscall\n setc 1544(%%rbx)\n"
		"cmpq $0, 1536(%%rbx)\n je 2f\n" EACH_OF_16
		"vextractf128 $1, %%ymm\\i, 768+512+16*\\i(%%rbx)\n.endr\n vzeroupper\n"
		"2:\n" EACH_OF_16 "movdqu %%xmm\\i, 768+16*\\i(%%rbx)\n"
		"mov -128+8*\\i(%%rsp), %%rcx\n mov %%rcx, 768+256+8*\\i(%%rbx)\n.endr\n" EACH_GPR
		"mov %%r\\i, 768+384+8*\\i(%%rbx)\n.endr\n"
		"lea 256(%%rsp), %%rsp\n"
		: "+a"(number), "+D"(di), "+S"(si), "+d"(dx)
		: "b"(&s)
		: "rcx", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "cc", "memory",
		  "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9",
		  "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
	int intact_words = 0;
	while (intact_words < 96 && s.out[intact_words] == s.in[intact_words])
		intact_words++;
	EQ(intact_words, 96);
	EQ(s.carry, 1);
	EQ(di, a), EQ(si, b), EQ(dx, c);
	return number;
}

static void *caller(void *arg)
{
	struct timespec brief = { 0, 200000 };
	for (long round = 0; round < 100; round++) {
		long seed = (long)arg * 100 + round;
		EQ(checked_syscall(seed, SYS_nanosleep, (long)&brief, 0, 0), 0);
		EQ(checked_syscall(seed, SYS_getpid, 1, 2, 3), getpid());
		EQ(checked_syscall(seed, SYS_nanosleep, 0, 0, 0), -EFAULT);
		EQ(checked_syscall(seed, 100000, 1, 2, 3), -ENOSYS);
	}
	return arg;
}

int main(void)
{
	run_threads(8, caller);
}
