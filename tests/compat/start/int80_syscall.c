/* In a 64-bit process, int 0x80 makes a call from the 32-bit table with 32-bit registers, on any
 * thread. Hand-written assembly, emulators and the tests of strace and of sandboxes use it. */
#include "int80.h"
#include <sys/mman.h>
#include <sys/utsname.h>

enum { WRITE_32 = 4, READ_32 = 3, GETPID_32 = 20, UNAME_32 = 122, GETTID_32 = 224 };
static int ends[2];
static char *low;

static void *caller(void *arg)
{
	EQ(call32(GETPID_32, 0, 0, 0, 0, -1), getpid());
	EQ(call32(WRITE_32, ends[1], LOW(low), 1, 0, -1), 1);
	EQ(get(ends[0]), 'x');
	EQ(call32(GETTID_32, 0, 0, 0, 0, -1), gettid());
	return arg;
}

static void *reader(void *arg)
{
	EQ(call32(READ_32, ends[0], LOW(low), 1, 0, -1), 1);
	EQ(*low, 'y');
	return arg;
}

/* A call that has no twin in the 64-bit table, and the registers that `syscall` would change. */
static void *ask_name(void *arg)
{
	struct utsname name;
	long number = UNAME_32, rcx = 0x1111;
	register long r11 __asm__("r11") = 0x2222;
	__asm__ volatile("int $0x80" : "+a"(number), "+c"(rcx), "+r"(r11) : "b"(low) : "memory");
	long kept = r11;
	EQ(number, 0);
	EQ(rcx, 0x1111);
	EQ(kept, 0x2222);
	OK(uname(&name));
	EQ(strcmp(low, name.sysname), 0);
	return arg;
}

int main(void)
{
	need_32_bit_calls();
	OK(pipe(ends));
	low = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
	*low = 'x';
	run_threads(4, caller);
	pthread_t waiting = start(reader, 0);
	sleep_ms(10);
	put(ends[1], 'y');
	join(waiting);
	join(start(ask_name, 0));
}
