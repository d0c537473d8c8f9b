/* To open a pidfd for another thread, or make it a file's owner, neither waits for that thread nor
 * cuts its call. A SIGURG through the pidfd then arrives, whatever came before. */
#include "skip.h"
#include <linux/io_uring.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum { OF_THREAD = O_EXCL, PATIENCE_MS = 10000 };
enum naming { AS_OWNER, BY_PIDFD };

static atomic_int id, is_done, urgent, others, ready;
static char *fifo;

static void note(int signal)
{
	++*(signal == SIGURG ? &urgent : &others);
}

static void await(atomic_int *count, int value)
{
	for (long end = now_ms() + PATIENCE_MS; *count < value; usleep(200))
		CHECK(now_ms(), <, end);
}

static pthread_t start_target(void *(*function)(void *))
{
	id = is_done = urgent = others = ready = 0;
	pthread_t target = start(function, 0);

	await(&id, 1);
	return target;
}

static void signal_once(pthread_t target)
{
	EQ(pthread_kill(target, SIGUSR1), 0);
	await(&others, 1);
}

static int name_target(enum naming naming)
{
	if (naming == BY_PIDFD)
		return (int)OK(syscall(SYS_pidfd_open, id, OF_THREAD));
	int fd = (int)OK(open("/dev/null", O_RDONLY));

	OK(fcntl(fd, F_SETOWN_EX, &(struct f_owner_ex){ F_OWNER_TID, id }));
	return fd;
}

static void *spawn_behind_fifo(void *unused)
{
	char *none[] = { NULL }, *arguments[] = { (char[]){ "true" }, NULL };
	posix_spawn_file_actions_t actions;
	pid_t child;

	EQ(posix_spawn_file_actions_init(&actions), 0);
	EQ(posix_spawn_file_actions_addopen(&actions, 0, fifo, O_RDONLY, 0), 0);
	id = gettid();
	EQ(posix_spawn(&child, "/bin/true", &actions, NULL, arguments, none), 0);
	EQ(reap(child), 0);
	return unused;
}

/* No signal reaches the target until the caller has opened the FIFO. */
static void name_a_spawner(enum naming naming)
{
	pthread_t target = start_target(spawn_behind_fifo);

	sleep_ms(100);
	OK(close(name_target(naming)));
	OK(close((int)OK(open(fifo, O_WRONLY))));
	join(target);
}

static void *spin_then_await_completion(void *unused)
{
	const int both = PROT_READ | PROT_WRITE;
	struct __kernel_timespec span = { .tv_nsec = 300000000 };
	struct io_uring_params ring = { 0 };

	for (id = gettid(); !others;)
		continue;
	int fd = (int)syscall(SYS_io_uring_setup, 4, &ring);

	need(fd >= 0, "io_uring");
	char *queues = mmap(NULL, 4096, both, MAP_SHARED, fd, IORING_OFF_SQ_RING);
	struct io_uring_sqe *request = mmap(NULL, 4096, both, MAP_SHARED, fd, IORING_OFF_SQES);

	*request =
		(struct io_uring_sqe){ .opcode = IORING_OP_TIMEOUT, .addr = (long)&span, .len = 1 };
	*(atomic_uint *)(queues + ring.sq_off.tail) = 1;
	ready = 1;
	EQ(syscall(SYS_io_uring_enter, fd, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0), 1);
	EQ(*(atomic_uint *)(queues + ring.cq_off.tail), 1);
	for (OK(close(fd)); !is_done;)
		sleep_ms(1);
	return unused;
}

static void name_a_waiter(enum naming naming)
{
	pthread_t target = start_target(spin_then_await_completion);

	signal_once(target);
	await(&ready, 1);
	sleep_ms(50);
	OK(close(name_target(naming)));
	is_done = 1;
	join(target);
}

static void *spin(void *unused)
{
	for (id = gettid(); !is_done;)
		continue;
	return unused;
}

static void send_after_limit(void)
{
	pthread_t target = start_target(spin);
	int fd = name_target(BY_PIDFD);
	struct rlimit usual;

	OK(getrlimit(RLIMIT_SIGPENDING, &usual));
	OK(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){ 0, usual.rlim_max }));
	signal_once(target);
	OK(setrlimit(RLIMIT_SIGPENDING, &usual));
	sleep_ms(50);
	for (int sent = 1; sent <= 5; sent++) {
		OK(syscall(SYS_pidfd_send_signal, fd, SIGURG, NULL, 0));
		await(&urgent, sent);
	}
	OK(close(fd));
	is_done = 1;
	join(target);
}

static void *name_beside_another(void *sends)
{
	for (ready++; ready < 2;)
		sched_yield();
	int fd = name_target(BY_PIDFD);

	if (sends)
		OK(syscall(SYS_pidfd_send_signal, fd, SIGURG, NULL, 0));
	OK(close(fd));
	return NULL;
}

static void send_as_second_namer(void)
{
	pthread_t target = start_target(spin);

	signal_once(target);
	run_threads(2, name_beside_another);
	await(&urgent, 1);
	is_done = 1;
	join(target);
}

int main(void)
{
	need(syscall(SYS_pidfd_open, getpid(), OF_THREAD) >= 0, "pidfds for threads");
	fifo = temp_name();
	OK(close((int)OK(mkstemp(fifo))));
	OK(unlink(fifo));
	OK(mkfifo(fifo, 0600));
	on_signal(SIGURG, note, SA_RESTART);
	on_signal(SIGUSR1, note, SA_RESTART);
	for (enum naming naming = AS_OWNER; naming <= BY_PIDFD; naming++) {
		name_a_spawner(naming);
		name_a_waiter(naming);
	}
	send_after_limit();
	for (int round = 0; round < 30; round++)
		send_as_second_namer();
	OK(unlink(fifo));
}
