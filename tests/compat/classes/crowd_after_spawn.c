/* A thread whose command has been reaped is afterwards a thread like any other. Until then it stays
 * the command's parent. Servers with a thread for each connection call a helper now and then. */
#include "virtual.h"
#include <spawn.h>
#include <sys/prctl.h>

static pid_t children[CROWD];

static pid_t spawn_true(void)
{
	pid_t child;

	EQ(posix_spawnp(&child, "true", NULL, NULL, (char *[]){ "true", NULL }, environ), 0);
	return child;
}

static void run_helper(long index)
{
	if (index % 4 == 0)
		EQ(reap(spawn_true()), 0);
	else if (index % 4 == 2)
		EQ(system(":"), 0); /* NOLINT(cert-env33-c) */
}

static void leave_to_reaper(long index)
{
	children[index] = index % 4 ? 0 : spawn_true();
}

static void start_dependant(long index)
{
	int ready[2];

	if (index % 20)
		return;
	OK(pipe(ready));
	if (!(children[index] = OK(fork()))) {
		OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
		put(ready[1], 0);
		idle_for_good(NULL);
	}
	get(ready[0]);
	close(ready[0]), close(ready[1]);
}

static void find_dependant(long index)
{
	if (index % 20 == 0)
		EQ(waitpid(-1, NULL, WNOHANG | __WNOTHREAD), 0);
}

int main(void)
{
	crowd_stays_virtual(run_helper, NULL);

	crowd_gather(leave_to_reaper);
	for (int i = 0; i < CROWD; i += 4)
		EQ(reap(children[i]), 0);
	expect_kernel_threads_below(FEW);
	crowd_release(NULL);

	crowd_gather(start_dependant);
	EQ(reap(spawn_true()), 0);
	sleep_ms(400);
	crowd_release(find_dependant);
	for (int i = 0; i < CROWD; i += 20)
		EQ(reap(children[i]), -SIGKILL);
}
