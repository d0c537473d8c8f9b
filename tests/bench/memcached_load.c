/* memcached_load.c - closed-loop gets on loopback. Usage: memcached_load PORT SECONDS.
 * Prints "gets_per_second median_us". */
#include <arpa/inet.h>
#include <err.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { CLIENTS = 16, LONGEST_US = 10000 };

static long port, end_us;
static _Atomic long histogram[LONGEST_US + 1];

static long now_us(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

static void ask(int fd, const char *request)
{
	char reply[256];

	if (write(fd, request, strlen(request)) < 0 || read(fd, reply, sizeof(reply)) <= 0)
		err(1, "memcached did not answer");
}

static void *client(void *unused)
{
	struct sockaddr_in server = { .sin_family = AF_INET,
				      .sin_port = htons(port),
				      .sin_addr = { htonl(INADDR_LOOPBACK) } };
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	if (connect(fd, (struct sockaddr *)&server, sizeof(server)))
		err(1, "connect");
	ask(fd, "set key 0 0 5\r\nvalue\r\n");
	for (long began; (began = now_us()) < end_us;) {
		ask(fd, "get key\r\n");
		long took = now_us() - began;

		histogram[took < LONGEST_US ? took : LONGEST_US]++;
	}
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t clients[CLIENTS];
	long seconds = argc == 3 ? strtol(argv[2], NULL, 10) : 0, total = 0, median = 0;

	if (seconds <= 0)
		errx(2, "usage: memcached_load PORT SECONDS");
	port = strtol(argv[1], NULL, 10);
	end_us = now_us() + seconds * 1000000;
	for (int i = 0; i < CLIENTS; i++)
		if (pthread_create(&clients[i], NULL, client, NULL))
			errx(1, "no more threads");
	for (int i = 0; i < CLIENTS; i++)
		pthread_join(clients[i], NULL);
	for (int us = 0; us <= LONGEST_US; us++)
		total += histogram[us];
	for (long below = 0; (below += histogram[median]) < total / 2;)
		median++;
	printf("%ld %ld\n", total / seconds, median);
	return 0;
}
