/* One connection, byte or event costs the same whether 30 threads wait on the descriptor or 2,000.
 * Pre-threaded servers put every worker in accept, read or epoll_wait on one descriptor. */
#include "steps.h"
#include <netinet/in.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/socket.h>

enum { FEW = 30, MANY = 2000, TRIES = 200 };
enum way { ACCEPT, READ, EPOLL };

static struct sockaddr_in address = { .sin_family = AF_INET };
static int listener, ends[EPOLL + 1][2], set;
static sem_t ready, served;

static void *serve(void *argument)
{
	enum way way = (long)argument;
	struct epoll_event event;

	for (sem_post(&ready);; sem_post(&served)) {
		if (way == ACCEPT)
			OK(close(OK(accept(listener, NULL, NULL))));
		if (way == EPOLL)
			EQ(epoll_wait(set, &event, 1, -1), 1);
		if (way != ACCEPT)
			get(ends[way][0]);
	}
	return NULL;
}

static void request(long way)
{
	const struct linger at_once = { 1, 0 };

	if (way != ACCEPT) {
		put(ends[way][1], 'r');
		OK(sem_wait(&served));
		return;
	}
	int client = OK(socket(AF_INET, SOCK_STREAM, 0));

	OK(connect(client, (void *)&address, sizeof address));
	OK(sem_wait(&served));
	OK(setsockopt(client, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once));
	OK(close(client));
}

/* The readers that are woken have had no turn when the next byte comes. */
static void burst(long bytes)
{
	for (long i = 0; i < bytes; i++)
		put(ends[READ][1], 'b');
	for (long i = 0; i < bytes; i++)
		OK(sem_wait(&served));
}

static long steps_with(enum way way, int more_waiters)
{
	for (int i = 0; i < more_waiters; i++)
		start_small(serve, way);
	for (int i = 0; i < more_waiters; i++)
		OK(sem_wait(&ready));
	return fewest_steps(TRIES, request, way);
}

int main(void)
{
	static const char *const names[] = { "accept", "read", "epoll_wait" };
	struct epoll_event edge = { .events = EPOLLIN | EPOLLET };
	socklen_t size = sizeof address;

	OK(sem_init(&ready, 0, 0));
	OK(sem_init(&served, 0, 0));
	address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	listener = OK(socket(AF_INET, SOCK_STREAM, 0));
	OK(bind(listener, (void *)&address, size));
	OK(listen(listener, 64));
	OK(getsockname(listener, (void *)&address, &size));
	OK(pipe(ends[READ]));
	OK(pipe(ends[EPOLL]));
	set = OK(epoll_create1(0));
	OK(epoll_ctl(set, EPOLL_CTL_ADD, ends[EPOLL][0], &edge));
	for (enum way way = ACCEPT; way <= EPOLL; way++) {
		long with_few = steps_with(way, FEW);

		check_flat(names[way], with_few, steps_with(way, MANY - FEW));
	}
	check_flat("a byte of a burst", fewest_steps(5, burst, FEW) / FEW,
		   fewest_steps(5, burst, MANY) / MANY);
}
