/* A thread that has a kernel thread to itself waits as any other does. */
#include "files.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/select.h>

enum { LARGE = 1 << 20, MANY = 20 };

static int ends[2];
static void *(*waiting)(void *);
static atomic_bool is_promoted;

static void *wait_promoted(void *argument)
{
	OK(setpriority(PRIO_PROCESS, gettid(), 1));
	is_promoted = true;
	return waiting(argument);
}

static pthread_t start_waiting(void *(*function)(void *), long argument)
{
	pid_t id;

	waiting = function;
	is_promoted = false;
	pthread_t thread = start_with_id(wait_promoted, argument, &id);

	while (!is_promoted) /* it may sleep for that too */
		sleep_ms(1);
	settle();
	await_sleep(id);
	return thread;
}

static void *in_poll(void *ms)
{
	struct pollfd list[MANY];

	for (int i = 0; i < MANY; i++)
		list[i] = (struct pollfd){ i ? -1 : ends[0], POLLIN, 0 };
	long ready = poll(list, MANY, (int)(long)ms);

	return (void *)(ready < 0 ? -errno : ready);
}

static void *in_select(void *ms)
{
	fd_set set;

	FD_ZERO(&set);
	FD_SET(ends[0], &set);
	struct timeval span = { (long)ms / 1000, (long)ms % 1000 * 1000 };
	long ready = select(ends[0] + 1, &set, NULL, NULL, &span);

	return (void *)(ready < 0 ? -errno : ready);
}

static void *in_epoll(void *ms)
{
	struct epoll_event event = { .events = EPOLLIN };
	int set = OK(epoll_create1(0));

	OK(epoll_ctl(set, EPOLL_CTL_ADD, ends[0], &event));
	long ready = epoll_wait(set, &event, 1, (int)(long)ms);

	return (void *)(ready < 0 ? -errno : ready);
}

static void check_wait(void *(*function)(void *))
{
	enum { LONG_MS = 60000 };

	OK(pipe(ends));
	waiting = function;
	EQ(join(start(wait_promoted, 10)), 0);
	pthread_t thread = start_waiting(function, LONG_MS);

	EQ(pthread_kill(thread, SIGUSR1), 0);
	EQ(join(thread), -EINTR);
	thread = start_waiting(function, LONG_MS);
	put(ends[1], 'x');
	EQ(join(thread), 1);
}

static void *write_all(void *fd)
{
	return (void *)write((int)(long)fd, patterned(LARGE), LARGE);
}

static void check_write(void)
{
	pthread_t thread = start_waiting(write_all, ends[1]);

	OK(close(ends[1])); /* the call keeps the file */
	expect_pattern(ends[0], 0, LARGE);
	EQ(join(thread), LARGE);
	EQ(read(ends[0], &(char){ 0 }, 1), 0);
}

static void *accept_one(void *listener)
{
	return (void *)(long)get(OK(accept((int)(long)listener, NULL, NULL)));
}

static void check_accept(void)
{
	struct sockaddr_in address;
	int listener = bound_to_loopback(SOCK_STREAM, &address),
	    fd = OK(socket(AF_INET, SOCK_STREAM, 0));

	OK(listen(listener, 1));
	pthread_t thread = start_waiting(accept_one, listener);

	OK(connect(fd, &address, sizeof(address)));
	put(fd, 'x');
	EQ(join(thread), 'x');
}

static void *read_counter(void *fd)
{
	eventfd_t value;

	OK(eventfd_read((int)(long)fd, &value));
	return (void *)value;
}

int main(void)
{
	on_signal(SIGUSR1, ignore_signal, SA_RESTART);
	check_wait(in_poll);
	check_wait(in_select);
	check_wait(in_epoll);
	OK(pipe(ends));
	check_write();
	tcp_pair(ends);
	check_write();
	check_accept();
	int counter = OK(eventfd(0, 0));
	pthread_t thread = start_waiting(read_counter, counter);

	OK(eventfd_write(counter, 7));
	EQ(join(thread), 7);
}
