/* work.c - loads for the views of CPU time, locks and calls. Each says "ready PID", starts on a
 * line from stdin or at its end, prints what it measured as JSON, and exits at the end of stdin.
 * With $PROMOTED set, every thread takes a kernel thread of its own. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "load.h"

#define COUNT(array) ((long)(sizeof(array) / sizeof(*(array))))

static long amount;

static void take_name(const char *name)
{
	check(!getenv("PROMOTED") || !unshare(CLONE_FS), "unshare");
	sched_yield(); /* a switch, at which it can get a lease */
	prctl(PR_SET_NAME, name);
}

static pthread_t start(void *(*function)(void *), long argument)
{
	pthread_t thread;

	check(!pthread_create(&thread, NULL, function, (void *)argument), "pthread_create");
	return thread;
}

static void run_together(void *(*function)(void *), long count)
{
	pthread_t threads[count];

	for (long i = 0; i < count; i++)
		threads[i] = start(function, i);
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}

/* mov %rdi, %rax; 1: dec %rax; jnz 1b; ret */
static const unsigned char countdown[] = { 0x48, 0x89, 0xf8, 0x48, 0xff, 0xc8, 0x75, 0xfb, 0xc3 };
static void (*generated)(long);
static sem_t turns[3];

static LANDMARK void grind(long steps)
{
	__asm__ volatile(".p2align 4; 1: dec %0; jnz 1b" : "+r"(steps));
}

static LANDMARK void sort_rows(long steps)
{
	grind(steps);
	KEEP_FRAME();
}

static LANDMARK void hash_rows(long steps)
{
	grind(steps);
	KEEP_FRAME();
}

/* Each runs for its share of `amount` milliseconds. A count of steps would not do, since one CPU
 * may be twice as fast as the other. A slice that took long has mostly been off the CPU. */
static LANDMARK void *compute(void *place)
{
	enum { ROUNDS = 40, SLICE = 50000, LONGEST_SLICE_NS = 200000 };
	const char *const names[] = { "heavy", "<l&ight;'\n\xff>", "compiled" };
	void (*const work[])(long) = { sort_rows, hash_rows, generated };
	const long tenths[] = { 6, 3, 1 }, self = (long)place;
	long owed = 0;

	take_name(names[self]);
	for (int i = 0; i < ROUNDS; i++) {
		sem_wait(&turns[self]);
		owed += amount * 1000000 / ROUNDS / 10 * tenths[self];
		for (long began = now(), ended; owed > 0; began = ended) {
			work[self](SLICE);
			ended = now();
			owed -= MIN(ended - began, LONGEST_SLICE_NS);
		}
		sem_post(&turns[(self + 1) % 3]);
	}
	return NULL;
}

/* As a JVM does, this writes its map only afterwards. */
static void shares(void)
{
	char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	clock_t earlier = clock();
	char path[32];

	check(code != MAP_FAILED, "mmap");
	generated = memcpy(code + 64, countdown, sizeof(countdown));
	sem_post(&turns[0]);
	run_together(compute, 3);
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	FILE *map = fopen(path, "w");

	check(map, path);
	fprintf(map, "%p 9 replaced\nnonsense\n%lx 9 Lapp;run</script>\033\n", generated,
		(long)generated);
	fclose(map);
	printf("{\"cpu_ns\": %ld}\n", (clock() - earlier) * (1000000000 / CLOCKS_PER_SEC));
}

/* Watches the clock from deep in a stack, and adds up the gaps that interrupts leave. */
static LANDMARK long watch_clock(long depth, long span)
{
	volatile char frame[512];
	long missed = 0;

	frame[0] = 0;
	if (depth)
		return watch_clock(depth - 1, span) + frame[0];
	for (long last = now(), end = last + span, time; last < end; last = time)
		if ((time = now()) - last > 1000 && time - last < 100000)
			missed += time - last;
	return missed;
}

static void *lap(void *unused)
{
	watch_clock(40, 500000000); /* a tracer reads its symbols meanwhile */
	printf("{\"taken\": %f}\n",
	       (double)watch_clock(40, amount * 1000000) / 1e6 / (double)amount);
	return unused;
}

static void laps(void)
{
	run_together(lap, 1);
}

static LANDMARK void *read_zeros(void *unused)
{
	static char buffer[1 << 22];
	int zeros = open("/dev/zero", O_RDONLY);

	take_name("reader");
	for (long i = 0; i < amount; i++)
		check(read(zeros, buffer, sizeof(buffer)) > 0, "read");
	return unused;
}

static LANDMARK void *hand_off(void *place)
{
	take_name("player");
	for (long i = 0; i < amount * 1200; i++) {
		sem_wait(&turns[(long)place]);
		sem_post(&turns[!place]);
	}
	return NULL;
}

static void kernel_then_weft(void)
{
	run_together(read_zeros, 1);
	sem_post(&turns[0]);
	run_together(hand_off, 2);
	puts("{}");
}

enum { CUSTOMERS = 4 };

static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER, queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t catalog = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t queue_filled = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t round_begins, round_ends;
static atomic_long waited_ns[2], hoarded_ns, released_at;
static atomic_int bell;

static LANDMARK void hoard(void)
{
	pthread_mutex_lock(&ledger);
	pthread_barrier_wait(&round_begins);
	usleep(20000);
	released_at = now();
	pthread_mutex_unlock(&ledger);
	KEEP_FRAME();
}

static LANDMARK void deposit(void)
{
	pthread_barrier_wait(&round_begins);
	long began = now();

	pthread_mutex_lock(&ledger);
	waited_ns[0] += now() - began;
	hoarded_ns += released_at > began ? released_at - began : 0;
	pthread_mutex_unlock(&ledger);
}

static void *use_ledger(void *place)
{
	take_name(place ? "customer" : "hoarder");
	for (long i = 0; i < amount; i++) {
		(place ? deposit : hoard)();
		pthread_barrier_wait(&round_ends);
	}
	return NULL;
}

static LANDMARK void *idle(void *way)
{
	take_name("idler");
	if (way == (void *)0) {
		pthread_mutex_lock(&queue_lock);
		pthread_cond_wait(&queue_filled, &queue_lock);
	}
	if (way == (void *)1)
		sem_wait(&turns[0]);
	syscall(SYS_futex, &bell, FUTEX_WAIT_PRIVATE, 0, NULL);
	KEEP_FRAME();
	return NULL;
}

static void hoarding(void)
{
	for (long way = 0; way < 3; way++)
		start(idle, way);
	pthread_barrier_init(&round_begins, NULL, CUSTOMERS + 1);
	pthread_barrier_init(&round_ends, NULL, CUSTOMERS + 1);
	run_together(use_ledger, CUSTOMERS + 1);
	printf("{\"waited_ns\": %ld, \"hoarded_ns\": %ld}\n", waited_ns[0], hoarded_ns);
}

static inline void visit(int door)
{
	long began = now();

	pthread_mutex_lock(&ledger);
	waited_ns[door] += now() - began;
	usleep(100);
	pthread_mutex_unlock(&ledger);
	usleep(100);
	KEEP_FRAME();
}

static LANDMARK void by_front_door(void)
{
	visit(0);
}

static LANDMARK void by_back_door(void)
{
	visit(1);
}

static void *crowd_in(void *unused)
{
	take_name("visitor");
	for (long i = 0; i < amount; i++)
		(i % 4 ? by_front_door : by_back_door)();
	return unused;
}

/* More waits than can have a stack. */
static void storm(void)
{
	run_together(crowd_in, 32);
	printf("{\"by_front_door\": %ld, \"by_back_door\": %ld}\n", waited_ns[0], waited_ns[1]);
}

static LANDMARK void *starve(void *on_catalog)
{
	take_name("starved");
	if (on_catalog)
		pthread_rwlock_rdlock(&catalog);
	else
		pthread_mutex_lock(&ledger);
	KEEP_FRAME();
	return NULL;
}

static void stuck(void)
{
	pthread_mutex_lock(&ledger);
	pthread_rwlock_wrlock(&catalog);
	start(starve, 0);
	start(starve, 1);
	printf("{\"holder\": %d}\n", gettid());
}

static int pipe_ends[2];

static void use_socket(void)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t size = sizeof(address);
	int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);

	check(!bind(listener, (void *)&address, size) && !listen(listener, 1) &&
		      !getsockname(listener, (void *)&address, &size) &&
		      !connect(client, (void *)&address, size) && !shutdown(client, SHUT_WR),
	      "socket");
	printf("\"port\": %d, ", ntohs(address.sin_port));
}

static LANDMARK void save_journal(void)
{
	int journal = open(getenv("JOURNAL") ?: "", O_WRONLY | O_CREAT, 0600);

	for (long i = 0; i < amount; i++)
		check(pwrite(journal, "entry\n", 6, 0) == 6, "pwrite");
	check(!fsync(journal) && !close(journal), "fsync");
}

static LANDMARK void await_orders(void)
{
	char order;

	for (int i = 0; i < 4; i++) {
		sem_post(&turns[0]);
		long began = now();

		check(read(pipe_ends[0], &order, 1) == 1, "read");
		waited_ns[0] += now() - began;
	}
}

static void *clerk(void *unused)
{
	take_name("clerk\033");
	printf("{\"id\": %d, ", gettid());
	save_journal();
	check(access("/no/such", F_OK), "access");
	use_socket();
	await_orders();
	printf("\"read_ns\": %ld}\n", waited_ns[0]);
	return unused;
}

static void calls(void)
{
	check(!pipe(pipe_ends), "pipe");
	pthread_t thread = start(clerk, 0);

	for (int i = 0; i < 4; i++) {
		sem_wait(&turns[0]);
		usleep(80000);
		check(write(pipe_ends[1], "x", 1) == 1, "write");
	}
	pthread_join(thread, NULL);
}

static void *nap(void *unused)
{
	for (int i = 0; i < 30; i++)
		usleep(10000);
	return unused;
}

/* Children that come and go, 60 at a time. */
static void jobs(void)
{
	for (long i = 0; i < amount; i++) {
		if (i >= 60)
			wait(NULL);
		if (!fork())
			_exit(pthread_join(start(nap, 0), NULL));
	}
	while (wait(NULL) > 0)
		continue;
	puts("{}");
}

static void *await_end(void *unused)
{
	char nothing;

	check(!read(pipe_ends[0], &nothing, 1), "read");
	return unused;
}

/* Children that are there before the trace, and all end at once. Every fifth has a thread. */
static void start_family(void)
{
	check(!pipe(pipe_ends), "pipe");
	for (long i = 0; i < amount; i++) {
		if (fork())
			continue;
		close(pipe_ends[1]);
		_exit(i % 5 ? !!await_end(NULL) : pthread_join(start(await_end, 0), NULL));
	}
}

static void end_family(void)
{
	close(pipe_ends[1]);
	while (wait(NULL) > 0)
		continue;
	pthread_join(start(nap, 0), NULL);
	puts("{}");
}

static void *stay(void *unused)
{
	sem_post(&turns[0]);
	sem_wait(&turns[1]);
	return unused;
}

static void many_threads(void)
{
	pthread_attr_t small;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 64UL * 1024);
	pthread_setattr_default_np(&small);
	for (long i = 0; i < amount; i++) {
		start(stay, 0);
		sem_wait(&turns[0]);
	}
	puts("{}");
}

static void await_line(void)
{
	for (int c = 0; c != EOF && c != '\n';)
		c = getchar();
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void), (*prepare)(void);
	} loads[] = { { "shares", shares, NULL },
		      { "kernel-then-weft", kernel_then_weft, NULL },
		      { "hoarding", hoarding, NULL },
		      { "storm", storm, NULL },
		      { "laps", laps, NULL },
		      { "stuck", stuck, NULL },
		      { "calls", calls, NULL },
		      { "jobs", jobs, NULL },
		      { "family", end_family, start_family },
		      { "many-threads", many_threads, NULL } };

	setvbuf(stdout, NULL, _IOLBF, 0);
	setvbuf(stdin, NULL, _IONBF, 0);
	for (long i = 0; argc == 3 && i < COUNT(loads); i++) {
		if (strcmp(argv[1], loads[i].name) != 0)
			continue;
		amount = strtol(argv[2], NULL, 10);
		if (loads[i].prepare)
			loads[i].prepare();
		printf("ready %d\n", getpid());
		await_line();
		loads[i].run();
		while (getchar() != EOF)
			continue;
		return 0;
	}
	fputs("usage: work NAME AMOUNT\n", stderr);
	return 2;
}
