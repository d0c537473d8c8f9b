/* independent.c - teams of threads that have nothing in common, so that whatever their carriers
 * share is the runtime's doing. Usage: independent WORKLOAD TEAMS SECONDS, which prints "operations
 * N" last. With no argument it lists the workloads. */
#include "check.h"
#include <dlfcn.h>
#include <netinet/in.h>
#include <poll.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/socket.h>

enum { WATCHED = 32, BLOCK = 4096, WARM_UP_MS = 500, TEAM_ALIGNMENT = 128 };

struct team {
	_Alignas(TEAM_ALIGNMENT) atomic_long operations;
	atomic_long moves; /* requests that another kernel thread answered than the last */
	int ends[2];
	sem_t turns[2];
};

static atomic_bool over;

static void count(struct team *team)
{
	while (atomic_load_explicit(&over, memory_order_relaxed))
		pause();
	atomic_fetch_add_explicit(&team->operations, 1, memory_order_relaxed);
}

/* A little between waits, as any server does. */
static void work(void)
{
	for (volatile int i = 0; i < 2000; i++)
		continue;
}

static void connect_team(struct team *team)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t size = sizeof address;
	int listener = OK(socket(AF_INET, SOCK_STREAM, 0));

	OK(bind(listener, (void *)&address, size));
	OK(getsockname(listener, (void *)&address, &size));
	OK(listen(listener, 1));
	team->ends[0] = OK(socket(AF_INET, SOCK_STREAM, 0));
	OK(connect(team->ends[0], (void *)&address, size));
	team->ends[1] = OK(accept(listener, NULL, NULL));
	OK(close(listener));
}

static void *echo(void *data)
{
	uintptr_t last = 0, kthread;

	for (struct team *team = data;; last = kthread) {
		char request = get(team->ends[1]);

		__asm__ volatile("rdgsbase %0" : "=r"(kthread));
		atomic_fetch_add_explicit(&team->moves, kthread != last, memory_order_relaxed);
		put(team->ends[1], request);
		work();
	}
	return NULL;
}

static void *ask(struct team *team, int watched, int think_us)
{
	struct pollfd files[1 + WATCHED];

	connect_team(team);
	files[0] = (struct pollfd){ team->ends[0], POLLIN, 0 };
	for (int i = 1; i <= watched; i++)
		files[i] = (struct pollfd){ OK(socket(AF_INET, SOCK_DGRAM, 0)), POLLIN, 0 };
	start(echo, (long)team);
	for (;; count(team)) {
		put(team->ends[0], 'x');
		if (watched)
			EQ(poll(files, 1 + watched, 5000), 1);
		EQ(get(team->ends[0]), 'x');
		if (think_us)
			usleep(think_us);
		else
			work();
	}
	return NULL;
}

static void *requests(void *team)
{
	return ask(team, 0, 0);
}

static void *paced(void *team)
{
	return ask(team, 0, 5000);
}

static void *polls(void *team)
{
	return ask(team, WATCHED, 0);
}

static void *answer(void *data)
{
	for (struct team *team = data;; work()) {
		OK(sem_wait(&team->turns[1]));
		OK(sem_post(&team->turns[0]));
	}
	return NULL;
}

static void *handoffs(void *data)
{
	struct team *team = data;

	for (start(answer, (long)team);; count(team)) {
		OK(sem_post(&team->turns[1]));
		OK(sem_wait(&team->turns[0]));
		work();
	}
	return NULL;
}

static void *sleeps(void *team)
{
	for (;; count(team)) {
		usleep(2000);
		work();
	}
	return NULL;
}

static void *child(void *unused)
{
	work();
	return unused;
}

static void *spawns(void *team)
{
	for (;; count(team))
		join(start(child, 0));
	return NULL;
}

static void *disk(void *team)
{
	char *block = memset(aligned_alloc(BLOCK, BLOCK), 1, BLOCK);
	int fd = OK(open(getenv("TMPDIR") ?: "/tmp", O_TMPFILE | O_RDWR | O_DIRECT, 0600));

	EQ(write(fd, block, BLOCK), BLOCK);
	for (;; count(team))
		EQ(pread(fd, block, BLOCK, 0), BLOCK);
	return NULL;
}

/* Since the last call. */
static void collect(struct team *teams, long team_count, long *operations, long *moves)
{
	*operations = *moves = 0;
	for (long i = 0; i < team_count; i++) {
		*operations += atomic_exchange(&teams[i].operations, 0);
		*moves += atomic_exchange(&teams[i].moves, 0);
	}
}

static void call_meter(const char *name)
{
	void (*function)(void) = dlsym(RTLD_DEFAULT, name);

	CHECK(function, !=, NULL);
	function();
}

static void measure(void *(*workload)(void *), long team_count, long seconds)
{
	size_t size = team_count * sizeof(struct team);
	struct team *teams = memset(aligned_alloc(TEAM_ALIGNMENT, size), 0, size);
	long operations, moves;

	call_meter("weft_meter_prepare");
	for (long i = 0; i < team_count; i++) {
		OK(sem_init(&teams[i].turns[0], 0, 0));
		OK(sem_init(&teams[i].turns[1], 0, 0));
		start(workload, (long)&teams[i]);
	}
	for (long i = 0; i < team_count; i++)
		while (!teams[i].operations)
			sleep_ms(1);
	sleep_ms(WARM_UP_MS);
	collect(teams, team_count, &operations, &moves);
	call_meter("weft_meter_begin");
	sleep(seconds);
	collect(teams, team_count, &operations, &moves);
	call_meter("weft_meter_end");
	over = true;
	call_meter("weft_meter_report");
	printf("moves %ld operations %ld\n", moves, operations);
	fflush(stdout);
	_exit(0);
}

int main(int argc, char **argv)
{
	static const struct workload {
		const char *name;
		void *(*run)(void *team);
	} workloads[] = { { "requests", requests }, { "polls", polls }, { "handoffs", handoffs },
			  { "spawns", spawns },	    { "disk", disk },	{ "sleeps", sleeps },
			  { "paced", paced },	    { NULL, NULL } };

	/* Most programs have some shared memory, which the runtime must tell from the rest. */
	CHECK(mmap(NULL, BLOCK, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0), !=, MAP_FAILED);
	for (const struct workload *w = workloads; w->name; w++) {
		if (argc == 1)
			puts(w->name);
		else if (argc == 4 && !strcmp(argv[1], w->name))
			measure(w->run, CHECK(strtol(argv[2], NULL, 10), >, 0),
				strtol(argv[3], NULL, 10));
	}
	return argc == 1 ? 0 : 2;
}
