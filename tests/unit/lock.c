/* lock.c - the leader's yielding has an end. Its peers here answer only once it sleeps. */
#include "base/lock.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/sys.h"
#include "unit.h"

static _Atomic uint32_t word;
static unsigned yields, sleeps_left;

static bool observe(long number, const long args[6] __attribute__((unused)))
{
	yields += number == SYS_sched_yield;
	if (number == SYS_futex && !--sleeps_left)
		word = LOCK_FREE;
	return false;
}

static void hold_for(unsigned sleeps)
{
	word = LOCK_HELD;
	yields = 0;
	sleeps_left = sleeps;
}

TEST(a_deadline_ends_the_yielding)
{
	hold_for(1);
	await_peer(&word, LOCK_HELD, NULL);
	assert_int_not_equal(yields, 0);
	hold_for(1);
	await_peer(&word, LOCK_HELD, &(struct timespec){ 0, 1 });
	assert_int_equal(yields, 0);
}

TEST(a_longer_wait_for_a_lock_brings_no_more_yields)
{
	hold_for(1);
	lock_contended(&word);
	unsigned at_first = yields;

	assert_int_not_equal(at_first, 0);
	hold_for(3);
	lock_contended(&word);
	assert_int_equal(yields, at_first);
}

/* Real ones would take minutes on a busy machine. */
static int make_yields_empty(void **state __attribute__((unused)))
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_sched_yield, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog filter = { ARRAY_SIZE(code), code };

	return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	       prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_deadline_ends_the_yielding),
		cmocka_unit_test(a_longer_wait_for_a_lock_brings_no_more_yields),
	};

	wakeful_tid = gettid();
	sys_is_forbidden = observe;
	return cmocka_run_group_tests(tests, make_yields_empty, NULL);
}
