/* Cancelling a thread blocked in read, accept or a condition wait runs its cleanup handler and
 * leaves later data and connections for others. Disabled cancellation interrupts nothing. */
#include "check.h"
#include <sys/socket.h>
#include <sys/un.h>

static int ends[2], server, cleaned, finished_read;
static pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;

static void cleanup(void *arg)
{
	cleaned++;
	EQ(pthread_mutex_unlock(arg), 0);
}

static void *victim(void *call)
{
	pthread_mutex_lock(&lock);
	pthread_cleanup_push(cleanup, &lock);
	if (call == (void *)'r')
		get(ends[0]);
	if (call == (void *)'a')
		accept(server, NULL, NULL);
	if (call == (void *)'d') {
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
		finished_read = (unsigned char)get(ends[0]);
		pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
	}
	for (;;)
		pthread_cond_wait(&never, &lock);
	pthread_cleanup_pop(0);
	return call;
}

static void cancel(long call)
{
	int before = cleaned;
	pthread_t t = start(victim, call);
	sleep_ms(20);
	EQ(pthread_cancel(t), 0);
	if (call == 'd')
		sleep_ms(20), put(ends[1], 'z');
	EQ(join(t), PTHREAD_CANCELED);
	EQ(cleaned, before + 1);
}

int main(void)
{
	OK(pipe(ends));
	cancel('c');
	cancel('r');
	put(ends[1], 'x'), put(ends[1], 'y');
	sleep_ms(10);
	EQ(get(ends[0]), 'x'), EQ(get(ends[0]), 'y');
	cancel('d');
	EQ(finished_read, 'z');

	struct sockaddr_un address = { .sun_family = AF_UNIX };
	socklen_t size = sizeof address;
	server = OK(socket(AF_UNIX, SOCK_STREAM, 0));
	OK(bind(server, (void *)&address, sizeof address.sun_family)); /* the kernel picks a name */
	OK(getsockname(server, (void *)&address, &size));
	OK(listen(server, 1));
	cancel('a');
	OK(connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&address, size));
	sleep_ms(10);
	OK(fcntl(server, F_SETFL, O_NONBLOCK));
	OK(accept(server, NULL, NULL));
}
