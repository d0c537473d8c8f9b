/* A library with syscalls of its own, for reloaded_library.c. */
#include <sys/syscall.h>

long plugin_thread_id(void);

long plugin_thread_id(void)
{
	long result;

	__asm__ volatile("cld; mov %1, %%eax; syscall"
			 : "=a"(result)
			 : "i"(SYS_gettid)
			 : "rcx", "r11");
	return result;
}
