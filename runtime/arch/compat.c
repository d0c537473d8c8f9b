/* A call whose arguments mean the same in both tables is made as its 64-bit twin. Any other goes to
 * the kernel as it is, from a promoted thread, unless it would pass weft's state by. */
#include "arch/compat.h"

#include "arch/context.h"
#include "arch/patch/code.h"

extern const char arch_compat_twin[], arch_compat_promoted[];
long arch_compat_syscall(const greg_t *registers);

enum { OLD_FUTEX = 240, CODE_SEGMENT_64 = 0x33 };

/* clang-format off */
static const struct {
	uint16_t number, twin;
} twins[] = {
	{ 1, SYS_exit }, { 2, SYS_fork }, { 3, SYS_read }, { 4, SYS_write }, { 5, SYS_open },
	{ 6, SYS_close }, { 8, SYS_creat }, { 10, SYS_unlink }, { 12, SYS_chdir },
	{ 20, SYS_getpid }, { 27, SYS_alarm }, { 29, SYS_pause }, { 33, SYS_access },
	{ 37, SYS_kill }, { 41, SYS_dup }, { 42, SYS_pipe }, { 60, SYS_umask }, { 63, SYS_dup2 },
	{ 64, SYS_getppid }, { 85, SYS_readlink }, { 91, SYS_munmap }, { 118, SYS_fsync },
	{ 125, SYS_mprotect }, { 132, SYS_getpgid }, { 147, SYS_getsid }, { 158, SYS_sched_yield },
	{ 168, SYS_poll }, { 175, SYS_rt_sigprocmask }, { 176, SYS_rt_sigpending },
	{ 179, SYS_rt_sigsuspend },
	{ 190, SYS_fork }, /* vfork, whose child would overwrite the registers saved on the stack */
	{ 199, SYS_getuid }, { 200, SYS_getgid }, { 201, SYS_geteuid }, { 202, SYS_getegid },
	{ 219, SYS_madvise }, { 224, SYS_gettid }, { 238, SYS_tkill }, { 252, SYS_exit_group },
	{ 254, SYS_epoll_create }, { 255, SYS_epoll_ctl }, { 256, SYS_epoll_wait },
	{ 258, SYS_set_tid_address }, { 270, SYS_tgkill }, { 295, SYS_openat },
	{ 319, SYS_epoll_pwait }, { 327, SYS_signalfd4 }, { 328, SYS_eventfd2 },
	{ 329, SYS_epoll_create1 }, { 330, SYS_dup3 }, { 331, SYS_pipe2 }, { 355, SYS_getrandom },
	{ 359, SYS_socket }, { 360, SYS_socketpair }, { 362, SYS_connect }, { 364, SYS_accept4 },
	{ 369, SYS_sendto }, { 371, SYS_recvfrom }, { 403, SYS_clock_gettime },
	{ 407, SYS_clock_nanosleep }, { 422, SYS_futex }, { 436, SYS_close_range },
};

/* Signal actions, frames and the old masks; clone and execve; robust lists and rseq. */
static const uint16_t refused[] = {
	11, 48, 67, 68, 69, 72, 73, 119, 120, 126, 173, 174, 177, 186, OLD_FUTEX, 311, 358, 386, 421,
	435,
};
/* clang-format on */

static long twin_of(uint32_t number, const greg_t *registers)
{
	unsigned operation = registers[REG_RCX] & FUTEX_CMD_MASK;

	/* Only its timeout differs. */
	if (number == OLD_FUTEX && (!(uint32_t)registers[REG_RSI] || operation == FUTEX_WAKE ||
				    operation == FUTEX_WAKE_BITSET || operation == FUTEX_WAKE_OP ||
				    operation == FUTEX_REQUEUE || operation == FUTEX_CMP_REQUEUE))
		return SYS_futex;
	for (size_t i = 0; i < ARRAY_SIZE(twins); i++)
		if (twins[i].number == number)
			return twins[i].twin;
	return -1;
}

static bool is_refused(uint32_t number)
{
	for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
		if (refused[i] == number)
			return true;
	return false;
}

void compat_handle_trap(mcontext_t *machine)
{
	greg_t *r = machine->gregs;
	uintptr_t slot = r[REG_RSP] - RED_ZONE - sizeof(greg_t);
	long twin = twin_of(r[REG_RAX], r);

	if (twin < 0 && is_refused(r[REG_RAX])) {
		r[REG_RAX] = -ENOSYS;
	} else if ((uint16_t)r[REG_CSGSFS] != CODE_SEGMENT_64 ||
		   !memory_is_partly_writable((struct span){ slot, slot + 1 })) {
		r[REG_RAX] = arch_compat_syscall(r); /* the stubs need 64-bit mode and a stack */
	} else {
		memcpy((void *)slot, &r[REG_RIP], sizeof(greg_t));
		r[REG_RSP] = (greg_t)slot;
		r[REG_RIP] = (greg_t)(twin < 0 ? arch_compat_promoted : arch_compat_twin);
		if (twin >= 0)
			r[REG_RAX] = twin;
	}
}
