/* A seccomp filter that kills on calls which the program never makes changes nothing. Hardened
 * services forbid io_uring and the like, either from the start or once their threads are up. */
#include "skip.h"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

enum { THREADS = 32, ROUNDS = 100 };
static const int denied[] = { SYS_io_uring_setup, SYS_io_uring_enter,	SYS_io_uring_register,
			      SYS_membarrier,	  SYS_process_vm_readv, SYS_process_vm_writev,
			      SYS_move_pages,	  SYS_migrate_pages,	SYS_mbind,
			      SYS_set_mempolicy,  SYS_ptrace,		SYS_userfaultfd };
static int ends[THREADS];
static pthread_barrier_t everyone;

static void deny(void)
{
	struct sock_filter code[64] = { BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
						 offsetof(struct seccomp_data, nr)) };
	int length = 1;
	for (size_t i = 0; i < sizeof denied / sizeof *denied; i++) {
		code[length++] =
			(struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, denied[i], 0, 1);
		code[length++] =
			(struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS);
	}
	code[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	EQ(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC,
		   &(struct sock_fprog){ length, code }),
	   0);
}

static void *talker(void *me)
{
	pthread_barrier_wait(&everyone);
	for (int round = 0; round < ROUNDS; round++)
		put(ends[(long)me], 'x'), get(ends[(long)me]);
	return NULL;
}

static void service(long threads_first)
{
	pthread_t t[THREADS];
	pthread_barrier_init(&everyone, NULL, THREADS + 1);
	for (int i = 0; i < THREADS; i += 2)
		OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends + i));
	if (!threads_first)
		deny();
	for (int i = 0; i < THREADS; i++)
		t[i] = start(talker, i);
	if (threads_first)
		deny();
	pthread_barrier_wait(&everyone);
	for (int i = 0; i < THREADS; i++)
		join(t[i]);
}

int main(void)
{
	unsigned action = SECCOMP_RET_KILL_PROCESS;
	need(syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &action) == 0, "seccomp filters");
	return fails_apart("filter, then threads", service, 0) |
	       fails_apart("threads, then filter", service, 1);
}
