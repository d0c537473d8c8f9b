/* A thread that needs little CPU, beside threads that want all of it. */
#include "bench.h"

enum { PAUSE_US = 1000, BEAT_US = 10000 };
enum { FEW_HOGS = 2, MANY_HOGS = 32 }; /* for each CPU */

static void hog(long index UNUSED)
{
	compute(100);
}
static void start_hogs(int per_cpu)
{
	start_loops(per_cpu * cpus(), hog);
}

/* Another process asks one question at a time, with pauses. The median round trip. */
static double ask_now_and_then(int out, int in)
{
	do {
		usleep(PAUSE_US);
		double asked = now_us();
		put(out);
		get(in);
		record(now_us() - asked);
	} while (running());
	return median();
}

static int questions[2], answers[2];

static double pipe_client(int port UNUSED)
{
	return ask_now_and_then(questions[1], answers[0]);
}

static void *answer_pipe(void *arg)
{
	for (;;) {
		get(questions[0]);
		put(answers[1]);
	}
	return arg;
}

static double wake_by_pipe(long hogs)
{
	OK(pipe(questions));
	OK(pipe(answers));
	fork_client(pipe_client);
	start(answer_pipe, 0);
	start_hogs(hogs);
	return run_client(0);
}

static double socket_client(int port)
{
	int fd = connect_tcp(port);
	return ask_now_and_then(fd, fd);
}

static double wake_by_socket(long hogs)
{
	int port;
	fork_client(socket_client);
	start(serve_echo, listen_tcp(&port));
	start_hogs(hogs);
	return run_client(port);
}

/* A busy thread posts a semaphore between spells of work. The median time until the waiter runs. */
static sem_t posted;
static _Atomic double posted_at;

static void hog_and_post(long index UNUSED)
{
	compute(PAUSE_US);
	if (posted_at)
		return;
	posted_at = now_us();
	OK(sem_post(&posted));
}

static void *await_posts(void *arg)
{
	do {
		OK(sem_wait(&posted));
		record(now_us() - posted_at);
		posted_at = 0;
	} while (running());
	return arg;
}

static double wake_by_futex(long hogs)
{
	OK(sem_init(&posted, 0, 0));
	pthread_t waiter = start(await_posts, 0);
	start_hogs(hogs);
	start_loops(1, hog_and_post);
	begin();
	usleep(RUN_US);
	posted_at = now_us(); /* a last post, in case the waiter is still there */
	OK(sem_post(&posted));
	join(waiter);
	return median();
}

/* How late the median sleep ends. */
static double oversleep(long period)
{
	begin();
	do {
		double due = now_us() + period;
		sleep_until(due);
		record(now_us() - due);
	} while (running());
	return median();
}

static double wake_by_timer(long hogs)
{
	start_hogs(hogs);
	return oversleep(PAUSE_US);
}

/* The same for a heartbeat, beside many hogs that block for an instant between jobs. */
static void hog_with_breaks(long index UNUSED)
{
	compute(2000);
	usleep(100);
}

static double heartbeat(long hogs)
{
	start_loops(hogs * cpus(), hog_with_breaks);
	return oversleep(BEAT_US);
}

/* A log writer. The median time to write a block and sync it. */
static double commit(long hogs)
{
	static char block[4096];
	char *dir = temp_dir();
	int fd = OK(open(dir, O_TMPFILE | O_WRONLY, 0600));
	OK(rmdir(dir));
	start_hogs(hogs);
	begin();
	do {
		double from = now_us();
		EQ(pwrite(fd, block, sizeof block, 0), sizeof block);
		OK(fsync(fd));
		record(now_us() - from);
	} while (running());
	return median();
}

/* One light connection, beside many on which another process keeps a request of 100 us waiting.
 * Each has a thread. The light one's median round trip. */
enum { BUSY_CONNECTIONS = 200 };
static int busy[BUSY_CONNECTIONS];

static _Noreturn void ask_without_pause(int port)
{
	for (int i = 0; i < BUSY_CONNECTIONS; i++)
		put(busy[i] = connect_tcp(port));
	for (int i = 0;; i = (i + 1) % BUSY_CONNECTIONS) {
		if (read(busy[i], &(char){ 0 }, 1) != 1)
			_exit(0); /* the server has ended */
		put(busy[i]);
	}
}

static void answer_after_work(long index)
{
	get(busy[index]);
	compute(100);
	put(busy[index]);
}

static double light_behind_busy(long arg UNUSED)
{
	int port, listener = listen_tcp(&port);
	if (!fork_helper())
		ask_without_pause(port);
	fork_client(socket_client);
	for (int i = 0; i < BUSY_CONNECTIONS; i++)
		busy[i] = OK(accept(listener, NULL, NULL));
	start_loops(BUSY_CONNECTIONS, answer_after_work);
	start(serve_echo, listener);
	return run_client(port);
}

/* The hogs spend a fifth of their time in a lock, so one is often interrupted there. The mean time
 * that threads which mostly sleep have to wait for that lock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void hog_with_lock(long index UNUSED)
{
	pthread_mutex_lock(&lock);
	compute(20);
	pthread_mutex_unlock(&lock);
	compute(80);
}

static void wait_for_lock(long index UNUSED)
{
	usleep(PAUSE_US);
	double from = now_us();
	pthread_mutex_lock(&lock);
	record(now_us() - from);
	pthread_mutex_unlock(&lock);
}

static double lock_holder(long hogs)
{
	start_loops(hogs * cpus(), hog_with_lock);
	time_loops(4, wait_for_lock);
	return mean();
}

const struct workload fairness_workloads[] = {
	{ "hogs_wake_pipe", "us", wake_by_pipe, FEW_HOGS },
	{ "hogs_wake_socket", "us", wake_by_socket, FEW_HOGS },
	{ "hogs_wake_futex", "us", wake_by_futex, FEW_HOGS },
	{ "hogs_wake_timer", "us", wake_by_timer, FEW_HOGS },
	{ "hogs_fsync", "us", commit, FEW_HOGS },
	{ "hogs_heartbeat", "us", heartbeat, MANY_HOGS },
	{ "hogs_lock_holder", "us", lock_holder, FEW_HOGS },
	{ "light_behind_busy", "us", light_behind_busy, 0 },
	{ 0 },
};
