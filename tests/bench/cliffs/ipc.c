/* The less usual ways to pass on bytes, a turn or a signal, in a process that has more than one
 * thread. Each figure is the time for one step. */
#include "bench.h"
#include <sys/inotify.h>
#include <sys/sem.h>
#include <sys/stat.h>

static int in, out;

/* Print a line on a terminal, which another process drains. */
static void print_line(void)
{
	static const char line[] = "one short line of a program's log\n";
	EQ(write(out, line, sizeof line - 1), sizeof line - 1);
}

static double terminal(long arg UNUSED)
{
	char screen[4096];
	if ((in = posix_openpt(O_RDWR | O_NOCTTY)) < 0)
		skip("a pseudo-terminal");
	OK(unlockpt(in));
	out = OK(open(ptsname(in), O_RDWR | O_NOCTTY));
	if (!fork_helper())
		for (;;)
			OK(read(in, screen, sizeof screen));
	start_idlers(1);
	return time_step(print_line);
}

/* Write a byte to a named FIFO and read it back. Neither call has to wait. */
static void write_then_read(void)
{
	put(out);
	get(in);
}

static double named_fifo(long arg UNUSED)
{
	char *dir = temp_dir();
	OK(chdir(dir));
	OK(mkfifo("fifo", 0600));
	in = out = OK(open("fifo", O_RDWR));
	OK(unlink("fifo"));
	OK(rmdir(dir));
	start_idlers(1);
	return time_step(write_then_read);
}

/* Change a file and read the event for that. Neither call has to wait. */
static void change_then_read(void)
{
	struct inotify_event event;
	EQ(pwrite(out, "x", 1, 0), 1);
	EQ(read(in, &event, sizeof event), sizeof event);
}

static double file_events(long arg UNUSED)
{
	char *dir = temp_dir();
	OK(chdir(dir));
	out = OK(creat("file", 0600));
	in = OK(inotify_init());
	OK(inotify_add_watch(in, "file", IN_MODIFY));
	OK(unlink("file"));
	OK(rmdir(dir));
	start_idlers(1);
	return time_step(change_then_read);
}

/* Raise a System V semaphore and lower it again. Neither call has to wait. */
static int semaphore;

static void up_then_down(void)
{
	OK(semop(semaphore, &(struct sembuf){ .sem_op = 1 }, 1));
	OK(semop(semaphore, &(struct sembuf){ .sem_op = -1 }, 1));
}

static double system_v(long arg UNUSED)
{
	semaphore = OK(semget(IPC_PRIVATE, 1, 0600));
	start_idlers(1);
	double figure = time_step(up_then_down);
	OK(semctl(semaphore, 0, IPC_RMID));
	return figure;
}

/* A round trip between two processes over POSIX semaphores, which are futexes in shared memory. */
static sem_t *turns;

static void pass_turn(void)
{
	OK(sem_post(&turns[0]));
	OK(sem_wait(&turns[1]));
}

static void *return_turns(void *arg)
{
	for (;;) {
		OK(sem_wait(&turns[0]));
		OK(sem_post(&turns[1]));
	}
	return arg;
}

static double shared_semaphore(long arg UNUSED)
{
	turns = map_shared(2 * sizeof *turns);
	OK(sem_init(&turns[0], true, 0));
	OK(sem_init(&turns[1], true, 0));
	if (!fork_helper())
		join(start(return_turns, 0));
	start_idlers(1);
	return time_step(pass_turn);
}

/* A thread sends itself a signal, whose handler does nothing. */
static void do_nothing(int sig UNUSED)
{
}
static void signal_self(void)
{
	EQ(pthread_kill(pthread_self(), SIGUSR1), 0);
}

static double handled_signal(long arg UNUSED)
{
	OK(sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = do_nothing }, NULL));
	start_idlers(1);
	return time_step(signal_self);
}

const struct workload ipc_workloads[] = {
	{ "pty", "us", terminal, 0 },
	{ "fifo", "us", named_fifo, 0 },
	{ "inotify", "us", file_events, 0 },
	{ "semop", "us", system_v, 0 },
	{ "shared_semaphore", "us", shared_semaphore, 0 },
	{ "pthread_kill_self", "us", handled_signal, 0 },
	{ 0 },
};
