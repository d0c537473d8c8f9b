/* Timing, threads, client processes and sockets for the workloads. bench.h describes each. */
#include "bench.h"
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/prctl.h>

enum { MAX_LOOPS = 4096, MAX_SAMPLES = 1 << 20, BATCH = 16, SMALL_STACK = 128 << 10 };

void skip(const char *what)
{
	dprintf(2, "skipped: %s: %m\n", what);
	_exit(77);
}

double clock_us(clockid_t clock)
{
	struct timespec t;
	OK(clock_gettime(clock, &t));
	return t.tv_sec * 1e6 + t.tv_nsec / 1e3;
}

void sleep_until(double time)
{
	long ns = time * 1e3;
	struct timespec t = { ns / 1000000000, ns % 1000000000 };
	EQ(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &t, NULL), 0);
}

void compute(long us)
{
	unsigned long x = 1;
	for (long i = 0; i < us * 750; i++) {
		x = x * 6364136223846793005 + 1;
		__asm__ volatile("" : "+r"(x));
	}
}

int cpus(void)
{
	cpu_set_t set;
	OK(sched_getaffinity(0, sizeof set, &set));
	return CPU_COUNT(&set);
}

/* main holds the gate for writing from the first start_loops() until begin(). */
static pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;
static struct loop {
	pthread_t thread;
	void (*step)(long);
	long index, calls;
} loops[MAX_LOOPS];
static int loop_count;
static double began;

static void set_start(void)
{
	if (loop_count)
		usleep(20000); /* lets the loops reach the gate */
	began = now_us();
}

/* The caller may be slow to get a CPU again, once the loops are awake. */
static void open_gate(void)
{
	if (loop_count)
		EQ(pthread_rwlock_unlock(&gate), 0);
}

double begin(void)
{
	set_start();
	open_gate();
	return began;
}

bool running(void)
{
	return now_us() < began + RUN_US;
}

pthread_t start(void *(*fn)(void *), long arg)
{
	pthread_t t;
	EQ(pthread_create(&t, NULL, fn, (void *)arg), 0);
	return t;
}

void join(pthread_t t)
{
	EQ(pthread_join(t, NULL), 0);
}

static void *run_loop(void *arg)
{
	struct loop *loop = arg;
	long calls = 0;
	EQ(pthread_rwlock_rdlock(&gate), 0);
	EQ(pthread_rwlock_unlock(&gate), 0);
	for (; running(); calls++)
		loop->step(loop->index);
	loop->calls = calls;
	return NULL;
}

void start_loops(int n, void (*step)(long))
{
	if (n && !loop_count)
		EQ(pthread_rwlock_wrlock(&gate), 0);
	for (int i = 0; i < n; i++) {
		struct loop *loop = &loops[CHECK(loop_count++, <, MAX_LOOPS)];
		*loop = (struct loop){ .step = step, .index = i };
		loop->thread = start(run_loop, (long)loop);
	}
}

static void *idle(void *arg)
{
	for (;;)
		pause();
	return arg;
}

void start_idlers(int n)
{
	start_crowd(n, idle);
}

void start_crowd(int n, void *(*fn)(void *))
{
	pthread_t t;
	pthread_attr_t small;
	EQ(pthread_attr_init(&small), 0);
	EQ(pthread_attr_setstacksize(&small, SMALL_STACK), 0);
	for (long i = 0; i < n; i++)
		EQ(pthread_create(&t, &small, fn, (void *)i), 0);
	usleep(50000);
}

static double samples[MAX_SAMPLES];
static int sample_count;

void record(double sample)
{
	if (sample_count < MAX_SAMPLES)
		samples[sample_count++] = sample;
}

static int ascending(const void *a, const void *b)
{
	double x = *(const double *)a, y = *(const double *)b;
	return (x > y) - (x < y);
}

double median(void)
{
	qsort(samples, CHECK(sample_count, >, 0), sizeof *samples, ascending);
	return samples[sample_count / 2];
}

double mean(void)
{
	double sum = 0;
	for (int i = 0; i < sample_count; i++)
		sum += samples[i];
	return sum / CHECK(sample_count, >, 0);
}

double time_step(void (*step)(void))
{
	begin();
	do {
		double from = now_us();
		for (int i = 0; i < BATCH; i++)
			step();
		record((now_us() - from) / BATCH);
	} while (running());
	return median();
}

double time_loops(int n, void (*step)(long))
{
	int first = loop_count;
	long calls = 0;
	start_loops(n, step);
	begin();
	for (int i = first; i < loop_count; i++) {
		join(loops[i].thread);
		calls += loops[i].calls;
	}
	return (now_us() - began) / CHECK(calls, >, 0);
}

pid_t fork_helper(void)
{
	pid_t parent = getpid(), child = OK(fork());
	if (!child) {
		OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
		if (getppid() != parent)
			_exit(0);
	}
	return child;
}

struct order {
	double began;
	long port;
};
static int to_client;

void fork_client(double (*client)(int port))
{
	int ends[2];
	OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
	if (!fork_helper()) {
		struct order order;
		OK(close(ends[0]));
		EQ(read(ends[1], &order, sizeof order), sizeof order);
		began = order.began;
		double figure = client(order.port);
		EQ(write(ends[1], &figure, sizeof figure), sizeof figure);
		idle(NULL); /* keeps its connections open */
	}
	OK(close(ends[1]));
	to_client = ends[0];
}

double run_client(int port)
{
	double figure;
	set_start();
	struct order order = { began, port };
	EQ(write(to_client, &order, sizeof order), sizeof order);
	open_gate();
	EQ(read(to_client, &figure, sizeof figure), sizeof figure);
	return figure;
}

void *map_shared(size_t size)
{
	void *p = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	return (void *)CHECK(p, !=, MAP_FAILED);
}

static struct sockaddr_in loopback(int port)
{
	return (struct sockaddr_in){ AF_INET, htons(port), { htonl(INADDR_LOOPBACK) }, { 0 } };
}

static int tcp_socket(void)
{
	int fd = OK(socket(AF_INET, SOCK_STREAM, 0));
	OK(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)));
	return fd;
}

int listen_tcp(int *port)
{
	struct sockaddr_in address = loopback(0);
	int fd = tcp_socket();
	OK(bind(fd, (struct sockaddr *)&address, sizeof address));
	OK(listen(fd, SOMAXCONN));
	OK(getsockname(fd, (struct sockaddr *)&address, &(socklen_t){ sizeof address }));
	*port = ntohs(address.sin_port);
	return fd;
}

int connect_tcp(int port)
{
	struct sockaddr_in address = loopback(port);
	int fd = tcp_socket();
	OK(connect(fd, (struct sockaddr *)&address, sizeof address));
	return fd;
}

void *echo(void *fd)
{
	char byte;
	while (read((long)fd, &byte, 1) == 1 && write((long)fd, &byte, 1) == 1)
		continue;
	return NULL;
}

void *serve_echo(void *listener)
{
	for (;;)
		start(echo, OK(accept((long)listener, NULL, NULL)));
	return NULL;
}

char *temp_dir(void)
{
	char *name;
	OK(asprintf(&name, "%s/cliffs.XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : P_tmpdir));
	return (char *)CHECK(mkdtemp(name), !=, NULL);
}
