/* load.c - loads whose truth is known. Each says "ready PID" once its threads are set up, starts on
 * a line from stdin or at its end, prints what it measured as JSON, and exits at the end of stdin.
 */
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "load.h"
#include "preload/description.h"

#pragma weak weft_description

enum { MICROSECOND = 1000, MILLISECOND = 1000000, SECOND = 1000000000 };

static long amount;
static sem_t turns[2], never;

static pthread_t start(void *(*function)(void *), void *argument)
{
	pthread_attr_t small;
	pthread_t thread;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 64UL * 1024);
	check(!pthread_create(&thread, &small, function, argument), "pthread_create");
	pthread_attr_destroy(&small);
	return thread;
}

static void await_line(void)
{
	for (int c = 0; c != EOF && c != '\n';)
		c = getchar();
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

static void *sleeper(void *name)
{
	prctl(PR_SET_NAME, name);
	sem_post(&turns[0]);
	wait_forever();
	return NULL;
}

static void start_sleepers(long count, const char *name)
{
	for (long i = 0; i < count; i++) {
		start(sleeper, (void *)name);
		sem_wait(&turns[0]);
	}
}

static void *answer(void *unused)
{
	prctl(PR_SET_NAME, "answer");
	for (long i = 0; i < amount / 2; i++) {
		sem_wait(&turns[0]);
		sem_post(&turns[1]);
	}
	return unused;
}

static void hand_offs(void)
{
	pthread_t partner = start(answer, NULL);
	struct rusage before, after;

	ready();
	getrusage(RUSAGE_SELF, &before);
	for (long i = 0; i < amount / 2; i++) {
		sem_post(&turns[0]);
		sem_wait(&turns[1]);
	}
	pthread_join(partner, NULL);
	getrusage(RUSAGE_SELF, &after);
	printf("{\"voluntary\": %ld, \"involuntary\": %ld}\n", after.ru_nvcsw - before.ru_nvcsw,
	       after.ru_nivcsw - before.ru_nivcsw);
}

static void in_child(void)
{
	ready();
	pid_t child = fork();

	check(child >= 0, "fork");
	if (!child)
		hand_offs();
	else
		check(waitpid(child, NULL, 0) == child, "waitpid");
}

static double ticks_per_ns;

static void calibrate(void)
{
	long began = now();
	unsigned long ticks = __builtin_ia32_rdtsc();

	usleep(20000);
	ticks_per_ns = (double)(__builtin_ia32_rdtsc() - ticks) / (double)(now() - began);
}

/* Makes no syscall, as reading the clock does on some machines. */
static LANDMARK void burn(long span)
{
	unsigned long end = __builtin_ia32_rdtsc() + (unsigned long)((double)span * ticks_per_ns);

	while (__builtin_ia32_rdtsc() < end)
		continue;
}

static unsigned long woken_at;
static long *delays, *holds;

static long ns_since_wake(void)
{
	return (long)((double)(__builtin_ia32_rdtsc() - woken_at) / ticks_per_ns);
}

static void *victim(void *unused)
{
	prctl(PR_SET_NAME, "victim");
	for (long i = 0; i < amount; i++) {
		sem_post(&turns[1]);
		sem_wait(&turns[0]);
		delays[i] = ns_since_wake();
	}
	return unused;
}

static int compare_longs(const void *a, const void *b)
{
	return (*(const long *)a > *(const long *)b) - (*(const long *)a < *(const long *)b);
}

/* On one carrier, a thread is woken and then kept waiting for 600 microseconds. Its wait for the
 * carrier is at least the waker's hold, and at most the delay that it sees, which includes a probe.
 */
static void delay(void)
{
	delays = calloc(amount, sizeof(*delays));
	holds = calloc(amount, sizeof(*holds));
	pthread_t thread = start(victim, NULL);

	ready();
	for (long i = 0; i < amount; i++) {
		sem_wait(&turns[1]);
		sem_post(&turns[0]);
		woken_at = __builtin_ia32_rdtsc();
		burn(600L * MICROSECOND);
		holds[i] = ns_since_wake();
	}
	pthread_join(thread, NULL);
	qsort(delays, amount, sizeof(*delays), compare_longs);
	qsort(holds, amount, sizeof(*holds), compare_longs);
	printf("{\"held_ns\": %ld, \"delayed_ns\": %ld}\n", holds[amount / 2], delays[amount / 2]);
}

static sem_t calls[3];
static atomic_long arrivals, moves;

/* Under weft the GS base tells the carriers apart. */
static void note_carrier(unsigned long *last)
{
	unsigned long carrier;

	__asm__ volatile("rdgsbase %0" : "=r"(carrier) : : "memory");
	moves += *last && *last != carrier;
	*last = carrier;
}

static void *meet_the_others(void *own_call)
{
	long self = (sem_t *)own_call - calls;
	unsigned long carrier = 0;

	note_carrier(&carrier);
	for (long round = 0; round < amount; round++) {
		if (round % 3 == self) {
			sem_wait(own_call);
			note_carrier(&carrier);
			continue;
		}
		for (arrivals++; arrivals < 2 * (round + 1);)
			continue;
		if ((round + 1) % 3 == self)
			sem_post(&calls[round % 3]);
	}
	return NULL;
}

/* Each pair of three threads runs at once in turn, so on two carriers they have to move. */
static void triangle(void)
{
	pthread_t threads[3];

	ready();
	for (int i = 0; i < 3; i++)
		threads[i] = start(meet_the_others, &calls[i]);
	for (int i = 0; i < 3; i++)
		pthread_join(threads[i], NULL);
	printf("{\"moves\": %ld}\n", moves);
}

/* By the time that a tracer has attached, the other threads have parked and cannot displace it. */
static LANDMARK void *hog(void *awaits_tracer)
{
	prctl(PR_SET_NAME, "hog");
	if (awaits_tracer)
		ready();
	else
		sem_post(&turns[0]);
	burn(amount * MILLISECOND);
	KEEP_FRAME();
	return NULL;
}

static void *end_at_once(void *unused)
{
	return unused;
}

static void stalls(void)
{
	/* Under an emulator, patching the calls of a thread's exit can take longer than the hog. */
	for (int i = 0; i < 3; i++)
		pthread_join(start(end_at_once, NULL), NULL);
	start_sleepers(1, "bystander");
	pthread_join(start(hog, (void *)1), NULL);
	puts("{}");
}

static LANDMARK void wind_up(long span)
{
	burn(span);
	KEEP_FRAME();
}

static void *hog_then_wind_up(void *span)
{
	prctl(PR_SET_NAME, "winder");
	burn(*(long *)span);
	wind_up(*(long *)span / 8);
	return NULL;
}

/* Stacks are sampled at doubling times. These spans cover a doubling, so one ends at a sample. */
static void epilogues(void)
{
	ready();
	for (long span = amount * MILLISECOND; span < 2 * amount * MILLISECOND; span += span / 9)
		pthread_join(start(hog_then_wind_up, &span), NULL);
	puts("{}");
}

/* A page whose first use sleeps in the kernel, until a child process lets go of it. */
static char *slow_page(void)
{
	int faults = (int)syscall(SYS_userfaultfd, 0);
	char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct uffdio_api api = { .api = UFFD_API };
	struct uffdio_register range = { .range = { (unsigned long)page, 4096 },
					 .mode = UFFDIO_REGISTER_MODE_MISSING };
	struct uffd_msg fault;

	check(!ioctl(faults, UFFDIO_API, &api) && !ioctl(faults, UFFDIO_REGISTER, &range),
	      "userfaultfd");
	if (!fork())
		_exit(read(faults, &fault, sizeof(fault)) < 0 || usleep(amount * 1000));
	close(faults);
	return page;
}

static LANDMARK void *call_slowly(void *page)
{
	prctl(PR_SET_NAME, "caller");
	check(syscall(SYS_uname, page) == 0, "uname");
	return NULL;
}

static LANDMARK void *touch_slowly(void *page)
{
	prctl(PR_SET_NAME, "toucher");
	*(volatile char *)page = 1;
	return NULL;
}

static void block(void)
{
	char *pages[] = { slow_page(), slow_page() };

	ready();
	pthread_join(start(call_slowly, pages[0]), NULL);
	pthread_join(start(touch_slowly, pages[1]), NULL);
	puts("{}");
}

static void spin(void)
{
	start(hog, NULL);
	sem_wait(&turns[0]);
	ready();
}

static LANDMARK void nap(void)
{
	usleep(10000);
	KEEP_FRAME();
}

static long waits_so_far(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

static LANDMARK void *napper(void *unused)
{
	prctl(PR_SET_NAME, "nap;\n\"per\\\033");
	long began = now();

	/* A thread that loses its CPU for as long as a nap finds that over, and does not wait. */
	for (long left = amount, waits = waits_so_far(), before; left; left -= waits != before) {
		before = waits;
		nap();
		waits = waits_so_far();
	}
	printf("{\"slept_ns\": %ld}\n", now() - began);
	return unused;
}

static void naps(void)
{
	start_sleepers(1, "bystander");
	ready();
	pthread_join(start(napper, NULL), NULL);
}

static pthread_mutex_t forks[3];
static pthread_barrier_t seated;

static LANDMARK void *philosopher(void *seat)
{
	prctl(PR_SET_NAME, "philosopher");
	pthread_mutex_lock(&forks[(long)seat]);
	pthread_barrier_wait(&seated);
	pthread_mutex_lock(&forks[((long)seat + 1) % 3]);
	return NULL;
}

static LANDMARK void *onlooker(void *unused)
{
	prctl(PR_SET_NAME, "onlooker");
	pthread_mutex_lock(&forks[0]);
	return unused;
}

/* Three threads in a cycle through three kinds of mutex, one more behind it, and many idle ones. */
static void deadlock(void)
{
	pthread_mutexattr_t kind;

	pthread_mutexattr_init(&kind);
	pthread_mutexattr_settype(&kind, PTHREAD_MUTEX_RECURSIVE);
	pthread_mutex_init(&forks[1], &kind);
	pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(&forks[2], &kind);
	pthread_barrier_init(&seated, NULL, 4);
	for (long seat = 0; seat < 3; seat++)
		start(philosopher, (void *)seat);
	pthread_barrier_wait(&seated);
	start(onlooker, NULL);
	start_sleepers(amount, "sleeper");
	ready();
}

static void *contender(void *unused)
{
	sem_post(&turns[0]);
	for (;;) {
		pthread_mutex_lock(&forks[0]);
		pthread_mutex_lock(&forks[1]);
		sched_yield();
		pthread_mutex_unlock(&forks[0]);
		sched_yield();
		pthread_mutex_unlock(&forks[1]);
	}
	return unused;
}

/* Owners and waiters change all the time, but the order of the locks rules out a deadlock. */
static void contend(void)
{
	for (long i = 0; i < amount; i++) {
		start(contender, NULL);
		sem_wait(&turns[0]);
	}
	ready();
}

static LANDMARK void *reader(void *unused)
{
	int ends[2];
	char byte;

	prctl(PR_SET_NAME, "reader");
	check(!pipe(ends), "pipe");
	usleep(1000); /* a switch, at which it can move */
	check(read(ends[0], &byte, 1) == 1, "read");
	return unused;
}

static LANDMARK void *runner(void *unused)
{
	prctl(PR_SET_NAME, "runner");
	usleep(1000);
	for (;;)
		burn(SECOND);
	return unused;
}

static void *ticker(void *unused)
{
	prctl(PR_SET_NAME, "ticker");
	for (;;)
		usleep(5000);
	return unused;
}

/* One thread for each thing that a leased thread can be found doing. */
static void mixed(void)
{
	start(reader, NULL);
	start(runner, NULL);
	start(ticker, NULL);
	ready();
}

static void tickers(void)
{
	for (long i = 0; i < amount; i++)
		start(ticker, NULL);
	ready();
}

static void late_tickers(void)
{
	ready();
	tickers();
}

static void undumpable(void)
{
	prctl(PR_SET_DUMPABLE, 0);
	ready();
}

static void other_user(void)
{
	check(!setuid(amount) && !prctl(PR_SET_DUMPABLE, 1), "setuid");
	ready();
}

static void crowd(void)
{
	start_sleepers(amount, "a\"b\\\n\033[2J;\xff");
	prctl(PR_SET_NAME, "x\"y\\\n\033");
	ready();
}

/* Changes one number in the runtime's description, named by $ENTRY, as if memory were corrupt. */
static void damage(void)
{
	const char *name = getenv("ENTRY") ?: "";
	struct description_entry *entry = (struct description_entry *)weft_description;

	start_sleepers(1, "sleeper");
	while (*entry->name && strcmp(entry->name, name) != 0)
		entry++;
	check(*entry->name, name);
	check(!mprotect((void *)((unsigned long)&entry->value & -4096UL), 4096,
			PROT_READ | PROT_WRITE),
	      "mprotect");
	entry->value = amount;
	ready();
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} loads[] = { { "hand-offs", hand_offs },
		      { "in-child", in_child },
		      { "delay", delay },
		      { "stalls", stalls },
		      { "spin", spin },
		      { "naps", naps },
		      { "deadlock", deadlock },
		      { "crowd", crowd },
		      { "damage", damage },
		      { "block", block },
		      { "contend", contend },
		      { "undumpable", undumpable },
		      { "triangle", triangle },
		      { "alone", ready },
		      { "epilogues", epilogues },
		      { "mixed", mixed },
		      { "other-user", other_user },
		      { "tickers", tickers },
		      { "late-tickers", late_tickers } };

	setvbuf(stdout, NULL, _IOLBF, 0);
	setvbuf(stdin, NULL, _IONBF, 0);
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* for Yama: the tools are not its parents */
	for (size_t i = 0; argc == 3 && i < sizeof(loads) / sizeof(*loads); i++) {
		if (strcmp(argv[1], loads[i].name) != 0)
			continue;
		amount = strtol(argv[2], NULL, 10);
		calibrate();
		loads[i].run();
		while (getchar() != EOF)
			continue;
		return 0;
	}
	fputs("usage: load NAME AMOUNT\n", stderr);
	return 2;
}
