#include "checks.h"

#include <asm/hwcap2.h>
#include <errno.h>
#include <linux/io_uring.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../inspect/forward.h"
#include "../launch.h"
#include "base/options.h"
#include "numa/machine.h"

enum { ADVICE_GUARD_INSTALL = 102 };

/* `cure` is NULL if all is well. */
__attribute__((format(printf, 4, 5))) static void line(const char *name, bool needed,
						       const char *cure, const char *format, ...)
{
	const char *failure = needed ? "missing" : "limited";
	va_list args;

	printf("  %-8s %-17s ", cure ? failure : "ok", name);
	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	putchar('\n');
	if (cure)
		printf("  %-8s %-17s cure: %s\n", "", "", cure);
}

static void feature(const char *name, bool needed, int error, const char *loss, const char *cure)
{
	if (error)
		line(name, needed, cure, "%s: %s", strerror(error), loss);
	else
		line(name, needed, NULL, "available");
}

static int error_of(long result)
{
	return result < 0 ? errno : 0;
}

static int try_dispatch(void)
{
	static const char selector = SYSCALL_DISPATCH_FILTER_ALLOW;
	int error =
		error_of(prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, 0, 0, &selector));

	if (!error)
		prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF, 0, 0, 0);
	return error;
}

static int try_patching(void)
{
	void *code = (void *)ALIGN_DOWN((uintptr_t)try_patching, PAGE_BYTES);
	int error = error_of(mprotect(code, PAGE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC));

	if (!error)
		mprotect(code, PAGE_BYTES, PROT_READ | PROT_EXEC);
	return error;
}

static int try_io_uring(void)
{
	struct io_uring_params parameters = { 0 };
	long fd = syscall(SYS_io_uring_setup, 1, &parameters);

	return fd < 0 ? errno : close((int)fd);
}

/* -1 if it cannot be read. */
static long setting(const char *path)
{
	char text[32];
	FILE *file = fopen(path, "re");
	long value = file && fgets(text, sizeof(text), file) ? strtol(text, NULL, 10) : -1;

	if (file)
		fclose(file);
	return value;
}

static void report_limit(const char *name, int resource, rlim_t enough, const char *cure)
{
	struct rlimit limit = { 0, 0 };

	getrlimit(resource, &limit);
	if (limit.rlim_cur == RLIM_INFINITY)
		line(name, false, NULL, "unlimited");
	else if (resource == RLIMIT_NOFILE)
		line(name, false, limit.rlim_cur < enough ? cure : NULL, "%lu", limit.rlim_cur);
	else
		line(name, false, limit.rlim_cur < enough ? cure : NULL, "%lu KiB",
		     limit.rlim_cur / KIB);
}

static void report_thread_limit(void)
{
	struct machine_rules rules;

	machine_read_rules(&rules, "");
	struct thread_limit limit = machine_thread_limit(&rules, options.max_threads);

	if (limit.source)
		line("threads", false, "--max-threads N or --max-threads unlimited lifts it",
		     "at most %u, from %s", limit.most, limit.source);
	else
		line("threads", false, NULL, "unlimited");
}

static void report_limits(bool has_guard_regions)
{
	enum { MANY_MAPPINGS = 2000000, MANY_FILES = 16384, STRICT_OVERCOMMIT = 2 };
	long mappings = setting("/proc/sys/vm/max_map_count");
	bool strict = setting("/proc/sys/vm/overcommit_memory") == STRICT_OVERCOMMIT;

	if (mappings < 0 || has_guard_regions)
		line("vm.max_map_count", false, NULL, mappings < 0 ? "unknown" : "%ld", mappings);
	else
		line("vm.max_map_count", false,
		     mappings < MANY_MAPPINGS ? "sysctl -w vm.max_map_count=2100000" : NULL,
		     "%ld: enough for about %ld threads", mappings, mappings / 2);
	line("overcommit", false, strict ? "sysctl -w vm.overcommit_memory=0" : NULL, "%s",
	     strict ? "strict: each stack counts at its full size" : "allowed");
	report_limit("address space", RLIMIT_AS, RLIM_INFINITY,
		     "each stack counts at its full size: ulimit -v unlimited");
	report_limit("open files", RLIMIT_NOFILE, MANY_FILES,
		     "each connection needs one: raise ulimit -n, or LimitNOFILE in systemd");
	report_limit("locked memory", RLIMIT_MEMLOCK, MIB,
		     "io_uring's rings count against it: raise ulimit -l");
}

/* The runtime has the last word, and gives its reason on stderr. */
static bool run_trial(void)
{
	int status = -1;

	fflush(stdout);
	pid_t child = fork();

	if (!child) {
		setenv("WEFT_MAX_THREADS", "unlimited", 1);
		_exit(launch(forward_words(1, (char *[]){ "weft trial", NULL })));
	}
	return child > 0 && waitpid(child, &status, 0) == child && !status;
}

bool checks_report(void)
{
	int no_guards = error_of(madvise(NULL, 0, ADVICE_GUARD_INSTALL));

	feature("syscall dispatch", true, try_dispatch(), "no virtual threads",
		"use Linux 5.11 or later, and allow prctl(PR_SET_SYSCALL_USER_DISPATCH)");
	feature("FSGSBASE", true, getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE ? 0 : ENOTSUP,
		"no virtual threads",
		"boot without nofsgsbase; give a virtual machine that CPU flag");
	feature("patching", true, try_patching(), "no virtual threads",
		"turn off MemoryDenyWriteExecute, or allow execmem and execmod in SELinux");
	feature("io_uring", false, try_io_uring(), "the epoll back end takes over",
		"sysctl -w kernel.io_uring_disabled=0, and allow io_uring in the seccomp profile");
	feature("guard regions", false, no_guards, "each stack takes two mappings",
		"use Linux 6.13 or later, or raise vm.max_map_count");
	feature("BTF", false, error_of(access("/sys/kernel/btf/vmlinux", R_OK)),
		"the eBPF tools cannot load", "use a kernel built with CONFIG_DEBUG_INFO_BTF");
	report_limits(!no_guards);
	report_thread_limit();

	bool works = run_trial();

	line("trial run", true, works ? NULL : "see the missing lines, and the message on stderr",
	     "a new thread is %s", works ? "virtual" : "not virtual");
	return works;
}
