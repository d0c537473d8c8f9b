/* steps.c - a load whose second thread makes calls for ever, from a site of each kind that the
 * patcher knows. It prints "ready PID" once they are patched. */
#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

void call_by_island(void), call_by_detour(void);

/* The first has padding within reach, which no call frame information covers. The second has none,
 * and its moved instructions change the stack around a short branch. Both call getppid. */
__asm__(".pushsection .text\n"
	".balign 16\n"
	".type call_by_island, @function\n"
	"call_by_island: .cfi_startproc\n"
	"	mov $110, %eax\n"
	"	syscall\n"
	"	ret\n"
	"	.cfi_endproc\n"
	".size call_by_island, . - call_by_island\n"
	".balign 16\n"
	".type call_by_detour, @function\n"
	"call_by_detour: .cfi_startproc\n"
	"	jmp 1f\n"
	"	.fill 160, 1, 0xfc\n"
	"1:	mov $110, %eax\n"
	"	push %rax\n"
	"	.cfi_adjust_cfa_offset 8\n"
	"	test %eax, %eax\n"
	"	jz 1b\n"
	"	push %rax\n"
	"	.cfi_adjust_cfa_offset 8\n"
	"	syscall\n"
	"	add $16, %rsp\n"
	"	.cfi_adjust_cfa_offset -16\n"
	"	ret\n"
	"	.fill 160, 1, 0xfc\n"
	"	.cfi_endproc\n"
	".size call_by_detour, . - call_by_detour\n"
	".popsection");

static void *caller(void *unused)
{
	prctl(PR_SET_NAME, "caller");
	for (long turn = 0;; turn++) {
		call_by_island();
		call_by_detour();
		if (turn == 1)
			dprintf(STDOUT_FILENO, "ready %d\n", getpid());
	}
	return unused;
}

int main(void)
{
	pthread_t thread;

	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* for Yama: the tools are not its parents */
	return pthread_create(&thread, NULL, caller, NULL) || pthread_join(thread, NULL);
}
