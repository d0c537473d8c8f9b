/* A stop of the process fails some waits with EINTR, and lets the others go on. Neither SIGCONT
 * alone nor an ignored signal does that, and a wait that begins afterwards knows nothing of it. */
#include "check.h"
#include <dirent.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/sem.h>
#include <sys/socket.h>

enum { EPOLL, SIGNAL, TIMED_READ, TIMED_WRITE, TIMED_ACCEPT, LOW_WATER, SEMAPHORE };
/* Their input comes during the stop. */
enum { LATE_EPOLL = SEMAPHORE + 1, LATE_READ, ENDED_KINDS };
enum { READ = ENDED_KINDS, POLL, KINDS };
enum { ROUNDS = 3, STRAY_SIGNALS = 500, LONG_SECONDS = 600 };

static int to_parent[2], to_child[2], quiet[2], full[2], release[2], listener, set, semaphore;
static int marked[2], late[2], late_set;
static atomic_int ids[KINDS], returned;

static char state_in(const char *folder, int id)
{
	char path[64], text[512] = "";

	snprintf(path, sizeof(path), "%s/%d/stat", folder, id);
	int file = open(path, O_RDONLY);
	ssize_t length = read(file, text, sizeof(text) - 1);

	close(file);
	return length > 0 ? strrchr(text, ')')[2] : 'S'; /* one that has ended */
}

static void await_sleep(const char *folder, int id)
{
	while (state_in(folder, id) != 'S')
		sleep_ms(1);
}

static void await_all_asleep(pid_t child)
{
	char folder[32];

	snprintf(folder, sizeof(folder), "/proc/%d/task", child);
	DIR *tasks = opendir(folder);

	for (struct dirent *entry; (entry = readdir(tasks));)
		if (entry->d_name[0] != '.')
			await_sleep(folder, (int)strtol(entry->d_name, NULL, 10));
	closedir(tasks);
}

static long wait_once(long kind)
{
	const sigset_t awaited = mask(SIG_BLOCK, SIGUSR1);
	char byte = 0;

	ids[kind] = gettid();
	switch (kind) {
	case EPOLL:
		return epoll_wait(set, &(struct epoll_event){ 0 }, 1, -1);
	case SIGNAL:
		return sigtimedwait(&awaited, NULL, &(struct timespec){ LONG_SECONDS, 0 });
	case TIMED_READ:
		return read(quiet[0], &byte, 1);
	case TIMED_WRITE:
		return write(full[0], &byte, 1);
	case TIMED_ACCEPT:
		return accept(listener, NULL, NULL);
	case LOW_WATER:
		return read(marked[0], (char[2]){ 0 }, 2);
	case LATE_EPOLL:
		return epoll_wait(late_set, &(struct epoll_event){ 0 }, 1, -1);
	case LATE_READ:
		return read(late[0], &byte, 1);
	case SEMAPHORE:
		return semop(semaphore, &(struct sembuf){ .sem_op = -1 }, 1);
	case READ:
		return read(quiet[1], &byte, 1);
	default:
		return poll(&(struct pollfd){ .fd = release[0], .events = POLLIN }, 1,
			    LONG_SECONDS * 1000);
	}
}

static void *wait_by(void *kind)
{
	if ((long)kind < ENDED_KINDS)
		FAILS(wait_once((long)kind), EINTR);
	else
		EQ(wait_once((long)kind), 1);
	returned++;
	return NULL;
}

static void set_timeout(int fd, int option)
{
	const struct timeval span = { LONG_SECONDS, 0 };

	OK(setsockopt(fd, SOL_SOCKET, option, &span, sizeof(span)));
}

static void open_files(void)
{
	static const char block[4096];
	const struct sockaddr any_name = { .sa_family = AF_UNIX };

	OK(pipe(release));
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, quiet));
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, full));
	while (send(full[0], block, sizeof(block), MSG_DONTWAIT) > 0)
		continue;
	listener = OK(socket(AF_UNIX, SOCK_STREAM, 0));
	OK(bind(listener, &any_name, sizeof(any_name.sa_family)));
	OK(listen(listener, 1));
	set = OK(epoll_create1(0));
	late_set = OK(epoll_create1(0));
	OK(epoll_ctl(late_set, EPOLL_CTL_ADD, late[0], &(struct epoll_event){ .events = EPOLLIN }));
	set_timeout(late[0], SO_RCVTIMEO);
	set_timeout(quiet[0], SO_RCVTIMEO);
	set_timeout(full[0], SO_SNDTIMEO);
	set_timeout(listener, SO_RCVTIMEO);
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, marked));
	OK(setsockopt(marked[0], SOL_SOCKET, SO_RCVLOWAT, &(int){ 2 }, sizeof(int)));
	set_timeout(marked[0], SO_RCVTIMEO);
}

static void be_stopped(void)
{
	pthread_t threads[KINDS];

	returned = 0;
	for (int kind = 0; kind < KINDS; kind++) {
		ids[kind] = 0;
		threads[kind] = start(wait_by, kind);
		while (!ids[kind])
			sleep_ms(1);
		await_sleep("/proc/self/task", ids[kind]);
	}
	put(to_parent[1], 'w');
	EQ(get(to_child[0]), 'c');
	EQ(epoll_wait(set, &(struct epoll_event){ 0 }, 1, 2), 0);
	EQ(returned, 0);
	put(to_parent[1], 'w');
	EQ(get(to_child[0]), 's');
	EQ(epoll_wait(set, &(struct epoll_event){ 0 }, 1, 2), 0);
	for (int kind = 0; kind < ENDED_KINDS; kind++)
		join(threads[kind]);
	EQ(get(late[0]), 'l');
	put(quiet[0], 'r');
	put(release[1], 'r');
	join(threads[READ]);
	join(threads[POLL]);
	get(release[0]);
}

static void stop(pid_t child)
{
	int status;

	EQ(get(to_parent[0]), 'w');
	OK(kill(child, SIGCONT));
	for (int i = 0; i < STRAY_SIGNALS; i++)
		OK(kill(child, SIGURG));
	put(to_child[1], 'c');
	EQ(get(to_parent[0]), 'w');
	await_all_asleep(child);
	OK(kill(child, SIGSTOP));
	EQ(waitpid(child, &status, WUNTRACED), child);
	EQ(WIFSTOPPED(status), 1);
	put(late[1], 'l');
	put(to_child[1], 's');
	OK(kill(child, SIGCONT));
}

int main(void)
{
	OK(pipe(to_parent));
	OK(pipe(to_child));
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, late));
	semaphore = OK(semget(IPC_PRIVATE, 1, 0600));
	pid_t child = OK(fork());

	if (!child) {
		open_files();
		for (int round = 0; round < ROUNDS; round++) {
			be_stopped();
			OK(setgid(getgid())); /* which every kernel thread has to follow */
		}
		return 0;
	}
	OK(close(to_parent[1]));
	for (int round = 0; round < ROUNDS; round++)
		stop(child);
	EQ(reap(child), 0);
	OK(semctl(semaphore, 0, IPC_RMID));
}
