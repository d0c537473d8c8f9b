/* Seccomp filters for the cases. */
#pragma once
#include "skip.h"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Gives the listed calls one verdict, and all others another. Returns any listener. */
static inline long filter_calls(const int *calls, size_t count, unsigned listed, unsigned others,
				unsigned flags)
{
	struct sock_filter code[256] = { BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
						  offsetof(struct seccomp_data, nr)) };
	unsigned short length = 1;

	need(prctl(PR_GET_SECCOMP) >= 0, "seccomp");
	for (size_t i = 0; i < count; i++)
		code[length++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, calls[i],
							      count - i, 0);
	code[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, others);
	code[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, listed);
	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	long result = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags,
			      &(struct sock_fprog){ length, code });

	return flags & SECCOMP_FILTER_FLAG_NEW_LISTENER ? OK(result) : CHECK(result, ==, 0);
}

static inline void filter_call(int call, unsigned verdict)
{
	filter_calls(&call, 1, verdict, SECCOMP_RET_ALLOW, 0);
}
