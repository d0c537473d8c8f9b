/* bench.c - the workloads of tests/bench/peers/peer.go on the native API, and a few of its own.
 * Usage: bench-api NAME ARG. The last line printed is "NAME VALUE UNIT". */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>
#include <weft/weft.h>

#include "must.h"

enum { BATCH = 1000, RING_SIZE = 1000, FAN_OUT = 10, TIME_LIMIT_SECONDS = 60 };

static weft_waitgroup *running, *arrived;
static void (*body)(long index);
static long rounds, members;
static weft_chan *boxes[RING_SIZE], *gate;
static int pair[2];

static double seconds_since(int64_t start)
{
	return (double)(weft_now() - start) / WEFT_SECOND;
}

static double cpu_seconds(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
	       (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

static long process_bytes(void)
{
	FILE *status = fopen("/proc/self/status", "r");
	long total = 0;

	MUST(status ? 0 : -errno);
	for (char line[256]; fgets(line, sizeof(line), status);)
		if (!strncmp(line, "VmRSS:", 6) || !strncmp(line, "VmPTE:", 6))
			total += 1024 * strtol(line + 6, NULL, 10);
	fclose(status);
	return total;
}

static void *run_body(void *index)
{
	body((long)index);
	weft_waitgroup_done(running);
	return NULL;
}

static void start_all(long count, void (*function)(long index))
{
	body = function;
	MUST(weft_waitgroup_add(running, count));
	for (long i = 0; i < count; i++)
		MUST(weft_spawn(NULL, run_body, (void *)i, NULL));
}

static void run_all(long count, void (*function)(long index))
{
	start_all(count, function);
	MUST(weft_waitgroup_wait(running, WEFT_FOREVER));
}

/* Each microbenchmark performs about n operations and returns the exact count. */

static void do_nothing(long index __attribute__((unused)))
{
}

static long spawn(long n)
{
	long done = 0;

	for (; done < n; done += BATCH)
		run_all(BATCH, do_nothing);
	return done;
}

static void keep_yielding(long index __attribute__((unused)))
{
	for (long i = 0; i < rounds; i++)
		weft_yield();
}

static long yield(long n)
{
	rounds = n / 2;
	run_all(2, keep_yielding);
	return 2 * rounds;
}

static void pass_token(long me)
{
	weft_chan *in = boxes[me], *out = boxes[(me + 1) % members];

	for (long i = 0, token = 1; i < rounds; i++) {
		if (me == 0)
			MUST(weft_chan_send(out, &token, WEFT_FOREVER));
		MUST(weft_chan_recv(in, &token, WEFT_FOREVER));
		if (me != 0)
			MUST(weft_chan_send(out, &token, WEFT_FOREVER));
	}
}

static long ring_of(long size, long n)
{
	members = size;
	rounds = n / size;
	for (long i = 0; i < size; i++)
		MUST(weft_chan_new(&boxes[i], sizeof(long), 0));
	run_all(size, pass_token);
	for (long i = 0; i < size; i++)
		weft_chan_free(boxes[i]);
	return rounds * size;
}

static long pingpong(long n)
{
	return ring_of(2, n);
}

static long ring(long n)
{
	return ring_of(RING_SIZE, n);
}

static void pass_byte(long me)
{
	char byte = 0;

	for (long i = 0; i < rounds; i++)
		if ((me == 0 && write(pair[me], &byte, 1) != 1) || read(pair[me], &byte, 1) != 1 ||
		    (me != 0 && write(pair[me], &byte, 1) != 1))
			MUST(-EIO);
	close(pair[me]);
}

static long pipepong(long n)
{
	MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) ? -errno : 0);
	rounds = n / 2;
	run_all(2, pass_byte);
	return 2 * rounds;
}

static void count_up(weft_gen *gen, void *limit)
{
	for (long i = 0; i < (long)limit; i++)
		weft_gen_yield(gen, (void *)i);
}

static long generator(long n)
{
	weft_gen *gen;
	long sum = 0;

	MUST(weft_gen_new(&gen, count_up, (void *)n, 0));
	for (void *value; !weft_gen_next(gen, &value);)
		sum += (long)value;
	weft_gen_free(gen);
	MUST(sum == n * (n - 1) / 2 ? 0 : -EDOM);
	return n;
}

static void answer_or_shut_down(long me)
{
	struct weft_case cases[] = { weft_case_recv(boxes[me], NULL), weft_case_readable(pair[0]) };

	while (MUST(weft_select(cases, 2, WEFT_FOREVER)) == 0)
		MUST(weft_chan_send(gate, NULL, WEFT_FOREVER));
}

/* Each task's select has the one pipe that announces shutdown. */
static void selects(const char *name, long tasks)
{
	enum { REQUESTS = 20000 };
	int64_t start = 0;

	MUST(tasks > RING_SIZE ? -E2BIG : pipe(pair) ? -errno : weft_chan_new(&gate, 0, 0));
	for (long i = 0; i < tasks; i++)
		MUST(weft_chan_new(&boxes[i], 0, 0));
	start_all(tasks, answer_or_shut_down);
	for (long i = -tasks; i < REQUESTS; i++) {
		start = i ? start : weft_now();
		MUST(weft_chan_send(boxes[(i + tasks) % tasks], NULL, WEFT_FOREVER));
		MUST(weft_chan_recv(gate, NULL, WEFT_FOREVER));
	}
	printf("%s %.1f ns\n", name, seconds_since(start) * 1e9 / REQUESTS);
	close(pair[1]);
	MUST(weft_waitgroup_wait(running, WEFT_FOREVER));
}

static void wait_at_gate(long index __attribute__((unused)))
{
	weft_waitgroup_done(arrived);
	weft_chan_recv(gate, NULL, WEFT_FOREVER);
}

static int wait_at_gate_stackless(weft_coro *coro, void *frame)
{
	int *result = frame;

	WEFT_CORO_BEGIN(coro);
	weft_waitgroup_done(arrived);
	WEFT_CORO_AWAIT(coro, *result, weft_case_recv(gate, NULL), WEFT_FOREVER);
	WEFT_CORO_END(coro);
	return weft_waitgroup_done(running);
}

static void park_many(const char *name, long n)
{
	const long frame[2] = { 0 };
	long before = process_bytes();
	int64_t start = weft_now();

	MUST(weft_chan_new(&gate, 0, 0));
	MUST(weft_waitgroup_add(arrived, n));
	if (!strcmp(name, "sleepers")) {
		start_all(n, wait_at_gate);
	} else {
		MUST(weft_waitgroup_add(running, n));
		for (long i = 0; i < n; i++)
			MUST(weft_coro_spawn(NULL, wait_at_gate_stackless, frame, sizeof(frame),
					     NULL));
	}
	MUST(weft_waitgroup_wait(arrived, WEFT_FOREVER));
	printf("%s-create %.4f s\n", name, seconds_since(start));
	printf("%s %ld bytes\n", name, (process_bytes() - before) / n);
	weft_chan_close(gate);
	MUST(weft_waitgroup_wait(running, WEFT_FOREVER));
}

struct branch {
	long first, leaves;
	weft_chan *results;
};

static void *report_subtree(void *argument);

static long subtree(long first, long leaves)
{
	struct branch branches[FAN_OUT];
	weft_chan *results;
	long sum = 0;

	if (leaves <= 1)
		return first;
	MUST(weft_chan_new(&results, sizeof(long), FAN_OUT));
	for (long i = 0, share = leaves / FAN_OUT; i < FAN_OUT; i++) {
		branches[i] = (struct branch){ first + i * share, share, results };
		MUST(weft_spawn(NULL, report_subtree, &branches[i], NULL));
	}
	for (long i = 0, part; i < FAN_OUT; i++) {
		MUST(weft_chan_recv(results, &part, WEFT_FOREVER));
		sum += part;
	}
	weft_chan_free(results);
	return sum;
}

static void *report_subtree(void *argument)
{
	struct branch *branch = argument;
	long sum = subtree(branch->first, branch->leaves);

	MUST(weft_chan_send(branch->results, &sum, WEFT_FOREVER));
	return NULL;
}

static void skynet(const char *name, long leaves)
{
	subtree(0, leaves / FAN_OUT); /* warm-up */

	int64_t start = weft_now();

	if (subtree(0, leaves) != leaves * (leaves - 1) / 2) {
		fputs("wrong sum: leaves must be a power of ten\n", stderr);
		exit(1);
	}
	printf("%s %.1f ms\n", name, seconds_since(start) * 1e3);
}

static void sleep_ten_times(long index __attribute__((unused)))
{
	for (int i = 0; i < 10; i++)
		weft_sleep(100 * WEFT_MILLISECOND);
}

static void little(const char *name, long n)
{
	int64_t start = weft_now();
	double cpu = cpu_seconds();

	run_all(n, sleep_ten_times);
	printf("%s-cpu %.3f s\n", name, cpu_seconds() - cpu);
	printf("%s %.0f tx/s\n", name, 10 * (double)n / seconds_since(start));
}

static void *serve(void *connection)
{
	static const char reply[] = "HTTP/1.1 200 OK\r\nContent-Length: 13\r\n\r\nHello, world!";
	int fd = (int)(long)connection;
	char request[1024];

	while (read(fd, request, sizeof(request)) > 0 &&
	       send(fd, reply, sizeof(reply) - 1, MSG_NOSIGNAL) > 0)
		continue;
	close(fd);
	return NULL;
}

static void http(const char *name, long port)
{
	struct sockaddr_in address = { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) }, { 0 } };
	int on = 1, listener = socket(AF_INET, SOCK_STREAM, 0);

	setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
	MUST(bind(listener, (struct sockaddr *)&address, sizeof(address)) ? -errno : 0);
	MUST(listen(listener, 4096) ? -errno : 0);
	printf("%s %ld port\n", name, port);
	fflush(stdout);
	for (;;) {
		long fd = accept(listener, NULL, NULL);

		MUST(fd < 0 ? -errno : 0);
		setsockopt((int)fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
		MUST(weft_spawn(NULL, serve, (void *)fd, NULL));
	}
}

static void measure(const char *name, long (*run)(long n), long n)
{
	run(n / 4); /* warm-up */

	int64_t start = weft_now();
	long operations = run(n);

	printf("%s %.1f ns\n", name, seconds_since(start) * 1e9 / (double)operations);
}

static const struct workload {
	const char *name;
	long (*operations)(long n);
	void (*whole)(const char *name, long n);
} workloads[] = {
	{ "spawn", spawn, NULL },	 { "yield", yield, NULL },
	{ "pingpong", pingpong, NULL },	 { "ring", ring, NULL },
	{ "pipepong", pipepong, NULL },	 { "generator", generator, NULL },
	{ "sleepers", NULL, park_many }, { "coroutines", NULL, park_many },
	{ "skynet", NULL, skynet },	 { "little", NULL, little },
	{ "http", NULL, http },		 { "selects", NULL, selects },
};

int main(int argc, char **argv)
{
	const struct workload *end = workloads + sizeof(workloads) / sizeof(*workloads);
	long n = argc == 3 ? strtol(argv[2], NULL, 10) : 0;

	alarm(TIME_LIMIT_SECONDS);
	MUST(weft_waitgroup_new(&running));
	MUST(weft_waitgroup_new(&arrived));
	for (const struct workload *w = workloads; n > 0 && w < end; w++) {
		if (strcmp(w->name, argv[1]) != 0)
			continue;
		if (w->operations)
			measure(w->name, w->operations, n);
		else
			w->whole(w->name, n);
		return 0;
	}
	fputs("usage: bench-api NAME N, where NAME is one of:", stderr);
	for (const struct workload *w = workloads; w < end; w++)
		fprintf(stderr, " %s", w->name);
	fputs("\n", stderr);
	return 2;
}
