/* incidents.c - processes with a planted fault or a known shape. Each says "ready PID" once it is
 * set up, takes its next step on a line from stdin, and exits at the end of stdin. */
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "load.h"

static long amount;
static sem_t started, never, crash;
__thread volatile long ticket = -1;

/* Returns once the thread has called begin(). */
static void start(void *(*function)(void *), long argument)
{
	pthread_t thread;

	check(!pthread_create(&thread, NULL, function, (void *)argument), "pthread_create");
	sem_wait(&started);
}

static void begin(const char *name)
{
	prctl(PR_SET_NAME, name);
	sem_post(&started);
}

static void await_line(void)
{
	for (int c = 0; c != '\n';)
		if ((c = getchar()) == EOF)
			exit(0);
}

static void ready(void)
{
	printf("ready %d\n", getpid());
	await_line();
}

static LANDMARK void wait_forever(void)
{
	for (;;)
		sem_wait(&never);
}

static LANDMARK void *sleeper(void *name)
{
	begin(name);
	wait_forever();
	return NULL;
}

static void *pinned(void *unused)
{
	check(!prctl(PR_SET_PDEATHSIG, SIGKILL), "prctl");
	sleeper("pinned");
	return unused;
}

/* Each of them needs a kernel thread of its own. */
static void holders(void)
{
	for (long i = 0; i < amount; i++)
		start(pinned, 0);
	ready();
}

static void *have_child(void *unused)
{
	if (!fork()) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		wait_forever();
	}
	sleeper("parent");
	return unused;
}

/* Each of them needs a kernel thread for as long as its child lives. */
static void parents(void)
{
	for (long i = 0; i < amount; i++)
		start(have_child, 0);
	ready();
}

static void *leave_files(void *unused)
{
	pthread_t heir;

	check(!prctl(PR_SET_PDEATHSIG, SIGKILL) && !unshare(CLONE_FILES), "unshare");
	check(!pthread_create(&heir, NULL, sleeper, "heir"), "pthread_create");
	wait_forever();
	return unused;
}

/* Its first reason for a kernel thread is not the one that it hands on. */
static void heir(void)
{
	start(leave_files, 0);
	ready();
}

/* A master without threads. Its child and its grandchild have `amount` each, besides their first.
 */
static void family(void)
{
	int ends[2];
	char byte;

	check(!pipe(ends), "pipe");
	if (!fork()) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		if (!fork())
			prctl(PR_SET_PDEATHSIG, SIGKILL);
		for (long i = 0; i < amount; i++)
			start(sleeper, (long)"worker");
		check(write(ends[1], "", 1) == 1, "write");
		wait_forever();
	}
	for (int i = 0; i < 2; i++)
		check(read(ends[0], &byte, 1) == 1, "read");
	ready();
}

static void *read_from(void *fd)
{
	char byte;

	begin("reader");
	check(read((int)(long)fd, &byte, 1) == 1, "read");
	return NULL;
}

static void *poll_both(void *fds)
{
	struct pollfd both[] = { { .fd = ((int *)fds)[0], .events = POLLIN },
				 { .fd = ((int *)fds)[1], .events = POLLIN } };

	begin("poller");
	check(poll(both, 2, -1) > 0, "poll");
	return NULL;
}

static void *lock_file(void *fd)
{
	begin("locker");
	check(!flock((int)(long)fd, LOCK_EX), "flock");
	return NULL;
}

static void *open_fifo(void *path)
{
	begin("opener");
	check(open(path, O_RDONLY) >= 0, "open");
	return NULL;
}

/* Threads that wait on files in the current folder, and on a connection to the port that it prints.
 */
static void files(void)
{
	static const char odd_name[] = "led\n\033[2J\"ger\xff";
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t size = sizeof(address);
	int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
	int ends[2];

	check(!bind(listener, (struct sockaddr *)&address, size) && !listen(listener, 1) &&
		      !getsockname(listener, (struct sockaddr *)&address, &size) &&
		      !connect(client, (struct sockaddr *)&address, size),
	      "connect");
	check(!pipe(ends) && !mkfifo("fifo", 0600), "mkfifo");
	check(!flock(open(odd_name, O_CREAT | O_RDWR, 0600), LOCK_EX), "flock");
	start(read_from, client);
	start(lock_file, open(odd_name, O_RDWR));
	start(open_fifo, (long)"fifo");
	start(poll_both, (long)(int[]){ ends[0], accept(listener, NULL, NULL) });
	ready();
	printf("{\"port\": %d}\n", ntohs(address.sin_port));
}

static LANDMARK void descend(long depth)
{
	if (depth) {
		descend(depth - 1);
	} else {
		begin("diver");
		sem_wait(&never);
	}
	KEEP_FRAME();
}

static LANDMARK void *dive(void *unused)
{
	descend(amount);
	KEEP_FRAME();
	return unused;
}

static void deep(void)
{
	start(dive, 0);
	ready();
}

static void names(void)
{
	start(sleeper, (long)"日本語の糸");
	start(sleeper, (long)"e\u0301te\u0301");
	start(sleeper, (long)"plain");
	ready();
}

/* Writable code is never patched. It makes the call `getppid`. */
static void *trap_forever(void *unused)
{
	const unsigned char code[] = { 0xb8, SYS_getppid, 0, 0, 0, 0x0f, 0x05, 0xc3 };
	void *page = mmap(NULL, sizeof(code), PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	check(page != MAP_FAILED, "mmap");
	memcpy(page, code, sizeof(code));
	begin("trapper");
	for (long i = 0; !amount || i < amount; i++)
		((void (*)(void))page)();
	sem_post(&started);
	wait_forever();
	return unused;
}

/* `amount` traps before it is ready, or if that is 0, traps without end. */
static void traps(void)
{
	start(trap_forever, 0);
	if (amount)
		sem_wait(&started);
	ready();
}

static LANDMARK void *hold_ticket(void *number)
{
	char name[16];

	snprintf(name, sizeof(name), "clerk%d", (int)(long)number);
	ticket = 100 + (long)number;
	begin(name);
	errno = (int)(long)number;
	wait_forever();
	return NULL;
}

static LANDMARK void *fall_over(void *unused)
{
	ticket = 666;
	begin("victim");
	sem_wait(&crash);
	errno = ENOSPC;
	if (getenv("ABORT"))
		abort();
	*(volatile int *)unused = 0;
	return NULL;
}

static void start_clerks(void)
{
	for (long i = 1; i <= amount; i++)
		start(hold_ticket, i);
}

/* Threads with thread-local values of their own. One crashes at the next line. */
static void clerks(void)
{
	start_clerks();
	start(fall_over, 0);
	ready();
	sem_post(&crash);
}

/* Announces its parent as a crash reporter at the next line. */
static void reported(void)
{
	int ends[2];

	check(!pipe(ends) && !mkfifo("fifo", 0600), "mkfifo");
	start(open_fifo, (long)"fifo");
	start_clerks();
	start(read_from, ends[0]);
	ready();
	prctl(PR_SET_PTRACER, getppid());
	puts("{}");
}

static void *spin(void *unused)
{
	for (begin("spinner");;)
		KEEP_FRAME();
	return unused;
}

/* With one carrier, a spare runs the spinner for good. */
static void relieved(void)
{
	check(!mkfifo("fifo", 0600), "mkfifo");
	start(open_fifo, (long)"fifo");
	start(spin, 0);
	ready();
}

static sem_t turns[2];
static int ring[2];

static void *answer(void *unused)
{
	char byte;

	begin("answer");
	for (;;) {
		sem_wait(&turns[0]);
		check(write(ring[1], "", 1) == 1 && read(ring[0], &byte, 1) == 1, "read");
		sem_post(&turns[1]);
	}
	return unused;
}

static void *ask(void *unused)
{
	begin("ask");
	for (;;) {
		sem_post(&turns[0]);
		sem_wait(&turns[1]);
	}
	return unused;
}

/* Two hand-offs and two I/O calls for each request, without end. */
static void requests(void)
{
	check(!pipe(ring), "pipe");
	start(answer, 0);
	start(ask, 0);
	ready();
}

static void *pass_lock(void *path)
{
	int fd = open(path, O_CREAT | O_RDWR, 0600);

	begin("locker");
	for (;;) {
		check(!flock(fd, LOCK_EX), "flock");
		sched_yield();
		check(!flock(fd, LOCK_UN), "flock");
	}
	return NULL;
}

/* They switch all the time, but in a call that only a kernel thread can wait in. */
static void lockers(void)
{
	for (long i = 0; i < amount; i++)
		start(pass_lock, (long)"lock");
	ready();
}

static void *outlive(void *main_thread)
{
	pthread_join((pthread_t)main_thread, NULL);
	files();
	for (;;)
		await_line();
	return NULL;
}

/* The main thread leaves, and another goes on with files(). */
static void headless(void)
{
	pthread_t thread;

	check(!pthread_create(&thread, NULL, outlive, (void *)pthread_self()), "pthread_create");
	pthread_exit(NULL);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} incidents[] = { { "holders", holders },   { "heir", heir },
			  { "parents", parents },   { "family", family },
			  { "files", files },	    { "deep", deep },
			  { "names", names },	    { "traps", traps },
			  { "clerks", clerks },	    { "reported", reported },
			  { "requests", requests }, { "lockers", lockers },
			  { "relieved", relieved }, { "headless", headless } };

	setvbuf(stdout, NULL, _IOLBF, 0);
	setvbuf(stdin, NULL, _IONBF, 0);
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* for Yama: the tools are not its parents */
	for (size_t i = 0; argc == 3 && i < sizeof(incidents) / sizeof(*incidents); i++) {
		if (strcmp(argv[1], incidents[i].name) != 0)
			continue;
		amount = strtol(argv[2], NULL, 10);
		incidents[i].run();
		for (;;)
			await_line();
	}
	fputs("usage: incidents NAME AMOUNT\n", stderr);
	return 2;
}
