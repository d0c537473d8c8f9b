/* Signals that a thread blocks, and that another thread takes, cut none of its calls short. */
#include "../io/files.h"

#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

enum { LARGE = 1 << 20, SPAN_MS = 100 };

static const int signals[] = { SIGURG, SIGPIPE, SIGXFSZ, SIGPROF, SIGVTALRM };
static char *bytes;
static int file, copy, zeros, noise, fifo, stream[2];

static long get_random(void)
{
	return getrandom(bytes, LARGE, 0);
}

static long read_zeros(void)
{
	return read(zeros, bytes, LARGE);
}

static long read_noise(void)
{
	return readv(noise, (struct iovec[]){ { bytes, LARGE / 2 }, { bytes, LARGE / 2 } }, 2);
}

static long write_fifo(void)
{
	return writev(fifo, (struct iovec[]){ { bytes, LARGE / 2 }, { bytes, LARGE / 2 } }, 2);
}

static long send_to_socket(void)
{
	return sendfile(stream[1], file, &(off_t){ 0 }, LARGE);
}

static long send_to_file(void)
{
	OK(lseek(copy, 0, SEEK_SET));
	return sendfile(copy, file, &(off_t){ 0 }, LARGE);
}

static long copy_range(void)
{
	return copy_file_range(file, &(loff_t){ 0 }, copy, &(loff_t){ 0 }, LARGE, 0);
}

static void *discard(void *fd)
{
	char block[1 << 14];

	while (OK(read((int)(long)fd, block, sizeof(block))))
		continue;
	return NULL;
}

static void *make_calls(void *unused)
{
	long (*const calls[])(void) = { get_random,	read_zeros,   read_noise, write_fifo,
					send_to_socket, send_to_file, copy_range };

	for (int i = 0; i < LENGTH(calls); i++)
		for (long began = now_ms(); now_ms() - began < SPAN_MS;)
			EQ(calls[i](), LARGE);
	return unused;
}

/* In bursts, since the kernel looks for another thread only while the first has a signal pending.
 */
static void send_signals(pid_t parent)
{
	OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
	while (getppid() == parent) {
		for (int i = 0; i < LENGTH(signals); i++)
			kill(parent, signals[i]);
		sleep_ms(1);
	}
	_exit(0);
}

int main(void)
{
	char *name = temp_name();

	bytes = patterned(LARGE);
	file = patterned_file(LARGE);
	copy = patterned_file(1);
	zeros = OK(open("/dev/zero", O_RDONLY));
	noise = OK(open("/dev/urandom", O_RDONLY));
	OK(close(OK(mkstemp(name))));
	OK(unlink(name));
	OK(mkfifo(name, 0600));
	fifo = OK(open(name, O_RDWR));
	OK(unlink(name));
	for (int i = 0; i < LENGTH(signals); i++) {
		on_signal(signals[i], ignore_signal, SA_RESTART);
		mask(SIG_BLOCK, signals[i]);
	}
	pid_t parent = getpid();

	if (!OK(fork()))
		send_signals(parent);
	start(discard, fifo);
	tcp_pair(stream);
	start(discard, stream[0]);
	pthread_t caller = start(make_calls, 0);

	for (int i = 0; i < LENGTH(signals); i++)
		mask(SIG_UNBLOCK, signals[i]);
	join(caller);
}
