/* Threads of different processes have different ids, also where eventfds are forbidden. */
#include "skip.h"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { PROCESSES = 3, THREADS = 100, ALL = PROCESSES * THREADS };
static struct shared {
	atomic_int count;
	atomic_int ids[ALL];
} * page;

static void *enter(void *unused)
{
	page->ids[page->count++] = gettid();
	while (page->count < ALL)
		sleep_ms(5);
	return unused;
}

static void forbid_eventfds(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_eventfd2, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { sizeof code / sizeof *code, code };

	OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	need(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), "seccomp filters");
}

int main(void)
{
	pid_t children[PROCESSES];

	page = mmap(NULL, sizeof *page, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	for (int i = 0; i < PROCESSES; i++) {
		if ((children[i] = OK(fork())) == 0) {
			run_threads(THREADS, enter);
			_exit(0);
		}
		if (i == 0)
			forbid_eventfds();
	}
	for (int i = 0; i < PROCESSES; i++)
		EQ(reap(children[i]), 0);
	for (int i = 0; i < ALL; i++)
		for (int j = 0; j < i; j++)
			CHECK(page->ids[i], !=, page->ids[j]);
}
