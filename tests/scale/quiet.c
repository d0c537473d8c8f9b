/* quiet.c - a server that gets a request now and then wakes one carrier for each, as it would one
 * kernel thread. A request that keeps its carrier holds up neither the next nor a timer. */
#include "check.h"
#include <dirent.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/socket.h>

enum { CONNECTIONS = 100, WARM_UP = 200, REQUESTS = 30, GAP_US = 3000, ROUNDS = 10 };
enum { ECHO, SPIN, RELEASE, NAP_AND_RELEASE };

static int ends[CONNECTIONS][2];
static atomic_bool released;

static void *serve(void *fd)
{
	for (char request; read((int)(long)fd, &request, 1) == 1;) {
		if (request == NAP_AND_RELEASE)
			usleep(10 * GAP_US);
		if (request == RELEASE || request == NAP_AND_RELEASE)
			released = true;
		while (request == SPIN && !atomic_exchange(&released, false))
			continue;
		EQ(write((int)(long)fd, &request, 1), 1);
	}
	return NULL;
}

static void ask(int connection, char request)
{
	usleep(GAP_US);
	EQ(write(ends[connection][1], &request, 1), 1);
}

static void await_answer(int connection)
{
	char answer;

	EQ(read(ends[connection][1], &answer, 1), 1);
}

static void echo(int count)
{
	for (int i = 0; i < count; i++) {
		ask(i % CONNECTIONS, ECHO);
		await_answer(i % CONNECTIONS);
	}
}

static long sleeps_if_carrier(pid_t server, const char *tid)
{
	char path[PATH_MAX], line[256];
	long sleeps = 0, number = -1;

	snprintf(path, sizeof(path), "/proc/%d/task/%s/status", server, tid);
	FILE *status = fopen(path, "r");

	if (!status)
		return 0;
	// NOLINTBEGIN(cert-err34-c): the kernel's numbers
	while (fgets(line, sizeof(line), status)) {
		sscanf(line, "Name: weft-%ld", &number);
		sscanf(line, "voluntary_ctxt_switches: %ld", &sleeps);
	}
	// NOLINTEND(cert-err34-c)
	fclose(status);
	return number < 0 ? 0 : sleeps;
}

static long sleeps_of_carriers(pid_t server)
{
	char path[PATH_MAX];
	long sleeps = 0;

	snprintf(path, sizeof(path), "/proc/%d/task", server);
	DIR *tasks = opendir(path);

	CHECK(!tasks, ==, 0);
	for (struct dirent *task; (task = readdir(tasks));)
		sleeps += sleeps_if_carrier(server, task->d_name);
	closedir(tasks);
	return sleeps;
}

/* While other processes keep a carrier from its CPU, the second rightly naps as its balancer. */
static long fewest_sleeps(pid_t server)
{
	long fewest = LONG_MAX;

	for (int i = 0; i < ROUNDS; i++) {
		long before = CHECK(sleeps_of_carriers(server), >, 0);

		echo(REQUESTS);
		long sleeps = sleeps_of_carriers(server) - before;

		if (sleeps >= 0 && sleeps < fewest) /* a spare that ends takes its count along */
			fewest = sleeps;
	}
	return fewest;
}

static void overlap(char first, char second)
{
	echo(WARM_UP / ROUNDS);
	ask(0, first);
	ask(1, second);
	await_answer(0);
	await_answer(1);
}

int main(void)
{
	for (int i = 0; i < CONNECTIONS; i++)
		OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends[i]));
	pid_t server = OK(fork());

	for (int i = 0; !server && i < CONNECTIONS; i++) {
		OK(close(ends[i][1]));
		start(serve, ends[i][0]);
	}
	if (!server)
		pthread_exit(NULL);
	echo(WARM_UP);
	CHECK(fewest_sleeps(server), <, 3 * REQUESTS / 2);
	for (int i = 0; i < ROUNDS; i++) {
		overlap(SPIN, RELEASE);
		overlap(NAP_AND_RELEASE, SPIN);
	}
	for (int i = 0; i < CONNECTIONS; i++)
		OK(close(ends[i][1]));
	EQ(reap(server), 0);
	return 0;
}
