/* posix_spawn, system, popen and vfork work from several threads at once. Exec errors reach
 * the caller, and a vfork child shares memory and suspends only the thread that made it. */
#include "check.h"
#include <spawn.h>

static void *late_writer(void *fd)
{
	sleep_ms(10);
	put((long)fd, 'v');
	return NULL;
}

static void use_vfork(void)
{
	static __thread char shared;
	static __thread int ends[2];
	OK(pipe2(ends, O_CLOEXEC));
	pthread_t t = start(late_writer, ends[1]);
	pid_t child = vfork();
	if (child == 0) {
		signal(SIGUSR1, SIG_IGN); /* must change only the child */
		_exit(read(ends[0], &shared, 1) == 1 ? 5 : 1);
	}
	EQ(*(volatile char *)&shared, 'v');
	EQ(reap(child), 5);
	join(t);
	struct sigaction now;
	OK(sigaction(SIGUSR1, NULL, &now));
	EQ(now.sa_handler, SIG_DFL);
}

static void *spawner(void *arg)
{
	pid_t child;
	char *argv[] = { "sh", "-c", "exit 3", NULL }, line[8];
	EQ(posix_spawnp(&child, "sh", NULL, NULL, argv, environ), 0);
	EQ(reap(child), 3);
	EQ(posix_spawn(&child, "/dev/null/absent", NULL, NULL, argv, environ), ENOTDIR);
	EQ(system("exit 4"), 4 << 8);
	FILE *output = popen("echo hi", "re");
	EQ(fgets(line, sizeof line, output), line);
	EQ(strcmp(line, "hi\n"), 0);
	EQ(pclose(output), 0);
	use_vfork();
	return arg;
}

int main(void)
{
	on_signal(SIGUSR1, SIG_DFL, 0);
	run_threads(cpus() + 2, spawner);
}
