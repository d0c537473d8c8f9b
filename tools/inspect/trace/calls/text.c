#include "trace/calls/text.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <seccomp.h>
#include <sys/syscall.h>

#include "process/proc.h"

enum { LAST_ERROR = 4095 };

/* A letter for each argument: a descriptor (f), a path (p), an int (i), a long (n), or anything
 * else (x). The first path names the call's file, or else the first descriptor. */
static const char *const signatures[][2] = {
	{ "",
	  "getpid getppid gettid getuid geteuid getgid getegid getpgrp setsid sched_yield pause fork "
	  "vfork sync rt_sigreturn restart_syscall munlockall inotify_init" },
	{ "f", "close fsync fdatasync syncfs dup fchdir" },
	{ "fi", "listen shutdown flock dup2 inotify_rm_watch" },
	{ "fix", "fcntl dup3" },
	{ "fii", "fchown" },
	{ "fn", "ftruncate" },
	{ "fni", "lseek" },
	{ "fnn", "readahead" },
	{ "fnnx", "fadvise64 sync_file_range" },
	{ "fx", "fstat fstatfs fchmod timerfd_gettime" },
	{ "fxn", "read write readv writev getdents getdents64 bind connect" },
	{ "fxnn", "pread64 pwrite64 preadv pwritev fallocate" },
	{ "fxnnnx", "preadv2 pwritev2" },
	{ "fxnx", "sendmmsg vmsplice signalfd4" },
	{ "fxnxx", "recvmmsg" },
	{ "fxnxxx", "sendto recvfrom" },
	{ "fxx", "ioctl sendmsg recvmsg accept getsockname getpeername" },
	{ "fxxx", "accept4 timerfd_settime" },
	{ "fxii", "epoll_wait" },
	{ "fxiixn", "epoll_pwait" },
	{ "fxixxn", "epoll_pwait2" },
	{ "fiix", "epoll_ctl" },
	{ "fiixx", "setsockopt getsockopt" },
	{ "fiixxn", "io_uring_enter" },
	{ "fixn", "sendfile io_uring_register" },
	{ "finx", "tee" },
	{ "fxixnx", "splice copy_file_range" },
	{ "fxxn", "fgetxattr" },
	{ "xnxxfn", "mmap" },
	{ "p", "unlink rmdir chdir chroot" },
	{ "pn", "truncate" },
	{ "pii", "chown lchown" },
	{ "px",
	  "stat lstat statfs access creat mkdir chmod rename link symlink utime utimes umount2" },
	{ "pxn", "readlink listxattr" },
	{ "pxx", "open execve mknod" },
	{ "pxxn", "getxattr lgetxattr" },
	{ "fpx", "unlinkat mkdirat faccessat fchmodat inotify_add_watch" },
	{ "fpxn", "readlinkat openat2" },
	{ "fpxx", "openat newfstatat faccessat2 utimensat mknodat" },
	{ "fpix", "renameat" },
	{ "fpixx", "renameat2 linkat" },
	{ "fpiix", "fchownat" },
	{ "fpxxx", "statx execveat" },
	{ "i", "exit exit_group alarm setuid setgid getpgid getsid epoll_create eventfd" },
	{ "ii", "kill tkill setpgid getpriority" },
	{ "iii", "tgkill socket setpriority setresuid setresgid" },
	{ "iiix", "socketpair" },
	{ "ix", "clock_gettime clock_getres getrusage getrlimit setrlimit eventfd2 timerfd_create "
		"pidfd_open io_uring_setup" },
	{ "inx", "sched_getaffinity sched_setaffinity" },
	{ "iixx", "prlimit64" },
	{ "ixxn", "rt_sigaction rt_sigprocmask" },
	{ "ixxx", "clock_nanosleep wait4 timer_settime" },
	{ "ixxxx", "select prctl" },
	{ "x", "brk pipe uname sysinfo times time umask set_tid_address epoll_create1 unshare" },
	{ "xn", "munmap mlock munlock clone3 set_robust_list getcwd rt_sigsuspend" },
	{ "xni", "poll madvise" },
	{ "xnx", "mprotect msync getrandom mincore" },
	{ "xnxxn", "ppoll" },
	{ "xnnxx", "mremap" },
	{ "xnxx", "rseq" },
	{ "xx", "nanosleep pipe2 gettimeofday sigaltstack arch_prctl memfd_create" },
	{ "xxixxx", "futex" },
	{ "xxxxx", "clone" },
};

static const char *signature_of(unsigned number)
{
	static const char *by_number[TRACE_CALLS];

	for (size_t i = by_number[SYS_read] ? SIZE_MAX : 0; i < G_N_ELEMENTS(signatures); i++) {
		g_auto(GStrv) names = g_strsplit(signatures[i][1], " ", -1);

		for (char **name = names; *name; name++) {
			unsigned known = seccomp_syscall_resolve_name_arch(SCMP_ARCH_X86_64, *name);

			if (known < TRACE_CALLS)
				by_number[known] = signatures[i][0];
		}
	}
	return number < TRACE_CALLS && by_number[number] ? by_number[number] : "xxxxxx";
}

static struct file_operands operands_of(unsigned number)
{
	const char *signature = signature_of(number);
	const char *descriptor = strchr(signature, 'f'), *path = strchr(signature, 'p');

	return (struct file_operands){ descriptor ? descriptor - signature + 1 : 0,
				       path ? path - signature + 1 : 0 };
}

void list_file_operands(struct file_operands operands[TRACE_CALLS])
{
	for (unsigned number = 0; number < TRACE_CALLS; number++)
		operands[number] = operands_of(number);
}

static void append_address(GString *text, const struct file_name *file, unsigned end)
{
	bool is_old = file->socket.family == AF_INET;
	char address[INET6_ADDRSTRLEN] = "";

	inet_ntop(file->socket.family, is_old ? &file->socket.ipv4[end] : file->socket.ipv6[end],
		  address, sizeof(address));
	g_string_append_printf(text, is_old ? "%s:%u" : "[%s]:%u", address,
			       file->socket.ports[end]);
}

static char *socket_text(const struct file_name *file)
{
	unsigned family = file->socket.family, type = file->socket.type;

	if ((family != AF_INET && family != AF_INET6) ||
	    (type != SOCK_STREAM && type != SOCK_DGRAM))
		return g_strdup_printf("%s:[%llu]", family == AF_UNIX ? "unix" : "socket",
				       file->inode);
	GString *text = g_string_new(type == SOCK_STREAM ? "tcp:" : "udp:");

	append_address(text, file, 0);
	if (file->socket.ports[1])
		append_address(g_string_append(text, "->"), file, 1);
	return g_string_free(text, false);
}

static char *path_text(const struct file_name *file)
{
	GString *path = g_string_new(NULL);

	for (size_t at = 0; at < MIN(file->length, sizeof(file->text));) {
		size_t length = strnlen(file->text + at, sizeof(file->text) - at);

		g_string_prepend_c(g_string_prepend_len(path, file->text + at, (gssize)length),
				   '/');
		at += length + 1;
	}
	if (file->kind == FILE_PATHLESS)
		g_string_erase(path, 0, MIN(path->len, 1));
	if (file->kind == FILE_PATH_END)
		g_string_prepend(path, "...");
	return g_string_free(path->len ? path : g_string_append_c(path, '/'), false);
}

/* The call itself has brought the page in by now. */
static char *read_path(const struct call_event *call)
{
	uint64_t address = call->arguments[operands_of(call->event.call).path - 1];
	char text[sizeof(call->file.text)] = "";
	size_t on_page = MIN(PAGE_BYTES - address % PAGE_BYTES, sizeof(text));

	if (!process_read((pid_t)call->event.pid, address, text, on_page))
		return NULL;
	process_read((pid_t)call->event.pid, address + on_page, text + on_page,
		     sizeof(text) - on_page);
	return *text ? g_strndup(text, sizeof(text)) : NULL;
}

char *file_text(const struct call_event *call)
{
	const struct file_name *file = &call->file;

	switch (file->kind) {
	case FILE_NONE:
		return NULL;
	case FILE_AS_GIVEN:
		return g_strndup(file->text, sizeof(file->text));
	case FILE_NOT_IN_MEMORY:
		return read_path(call);
	case FILE_SOCKET:
		return socket_text(file);
	case FILE_PIPE:
		return g_strdup_printf("pipe:[%llu]", file->inode);
	default:
		return path_text(file);
	}
}

static void append_argument(GString *text, char letter, uint64_t value)
{
	if (letter == 'f' && (int)value == AT_FDCWD)
		g_string_append(text, "AT_FDCWD");
	else if (letter == 'f' || letter == 'i')
		g_string_append_printf(text, "%d", (int)value);
	else
		g_string_append_printf(text, letter == 'n' ? "%ld" : "%#lx", value);
}

char *call_text(unsigned number, const uint64_t arguments[TRACE_ARGUMENTS], const char *file)
{
	const char *signature = signature_of(number);
	struct file_operands operands = operands_of(number);
	g_autofree char *safe = file ? printable(file) : NULL;
	GString *text = g_string_append_c(g_string_new(syscall_text(number).text), '(');

	for (unsigned i = 0; signature[i]; i++) {
		g_string_append(text, i ? ", " : "");
		if (safe && operands.path == i + 1) {
			g_string_append_printf(text, "\"%s\"", safe);
			continue;
		}
		append_argument(text, signature[i], arguments[i]);
		if (safe && operands.descriptor == i + 1 && !operands.path)
			g_string_append_printf(text, "<%s>", safe);
	}
	return g_string_free(g_string_append_c(text, ')'), false);
}

const char *error_name(int64_t result)
{
	if (result >= 0 || result < -LAST_ERROR)
		return NULL;
	switch (-result) {
	case RESTART_IF_ASKED:
		return "ERESTARTSYS";
	case RESTART_UNLESS_HANDLED:
		return "ERESTARTNOHAND";
	case RESTART_BY_BLOCK:
		return "ERESTART_RESTARTBLOCK";
	default:
		return strerrorname_np((int)-result) ?: "EUNKNOWN";
	}
}
