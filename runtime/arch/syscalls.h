/* syscalls.h - what is particular to this table of syscalls. base/ rests on this header, so it
 * includes nothing of the runtime's.
 *
 * Newer architectures lack the old calls, such as open, poll, select and fork. Outside arch/ their
 * numbers serve only to recognise a call of the program's, so there this header can define them as
 * numbers that no call has. The runtime makes its own through the names below. They keep to the old
 * calls here, which are cheaper, and which a seccomp filter that suits glibc allows. */
#pragma once

#include <sys/syscall.h>

#define SYS_AUDIT_ARCH AUDIT_ARCH_X86_64

/* The order of clone's last two arguments. */
enum { CLONE_ARG_CHILD_TID = 3, CLONE_ARG_TLS = 4 };

#define sys_open(path, flags) sys(SYS_openat, AT_FDCWD, path, flags)
#define sys_readlink(path, target, size) sys(SYS_readlink, path, target, size)
#define sys_getpgrp() sys(SYS_getpgrp)
#define sys_signalfd(fd, set) sys(SYS_signalfd, fd, set, sizeof(*(set)))
#define sys_poll(files, count, ms) sys(SYS_poll, files, count, ms)
#define sys_epoll_wait(fd, events, most, ms) sys(SYS_epoll_wait, fd, events, most, ms)
/* `no_wait` points at two words of zero, which are either kind of timeout. */
#define sys_select(limit, in, out, urgent, no_wait) sys(SYS_select, limit, in, out, urgent, no_wait)
/* For lists of arguments, in which the signal mask of the newer call is NULL. */
#define SYS_PLAIN_SELECT SYS_select
#define SYS_PLAIN_EPOLL_WAIT SYS_epoll_wait
