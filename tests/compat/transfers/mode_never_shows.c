/* A blocking socket or pipe is blocking at every instant of connect, sendfile, splice and write. */
#include "../io/files.h"

#include <sys/mman.h>
#include <sys/sendfile.h>

enum { LARGE = 1 << 19, SPAN_MS = 400 };

static struct {
	_Atomic int fd, looks;
	_Atomic bool over;
} * shared;

static int watch(pid_t parent)
{
	while (!shared->over) {
		char path[64], text[256] = "";

		snprintf(path, sizeof(path), "/proc/%d/fdinfo/%d", parent, shared->fd);
		int fd = open(path, O_RDONLY);

		if (fd < 0)
			continue;
		if (read(fd, text, sizeof(text) - 1) > 0) {
			EQ(strtol(strstr(text, "flags:") + strlen("flags:"), NULL, 8) & O_NONBLOCK,
			   0);
			shared->looks++;
		}
		OK(close(fd));
	}
	return 0;
}

static void *discard(void *fd)
{
	char block[1 << 14];

	while (OK(read((int)(long)fd, block, sizeof(block))))
		continue;
	return (void *)(long)close((int)(long)fd);
}

int main(void)
{
	struct sockaddr_in address;
	int listener = bound_to_loopback(SOCK_STREAM, &address), file = patterned_file(LARGE);
	int ends[2];

	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	shared->fd = listener;
	OK(listen(listener, 1));
	pid_t child = OK(fork());

	if (!child)
		_exit(watch(getppid()));
	activate();
	while (!shared->looks)
		sleep_ms(1);
	OK(pipe(ends));
	for (long began = now_ms(); now_ms() - began < SPAN_MS;) {
		int fd = OK(socket(AF_INET, SOCK_STREAM, 0));

		shared->fd = fd;
		OK(connect(fd, &address, sizeof(address)));
		pthread_t reader = start(discard, OK(accept(listener, NULL, NULL)));

		EQ(sendfile(fd, file, &(off_t){ 0 }, LARGE), LARGE);
		shared->fd = ends[1];
		put(ends[1], 'x');
		shared->fd = fd;
		EQ(splice(ends[0], NULL, fd, NULL, 1, 0), 1);
		OK(close(fd));
		EQ(join(reader), 0);
	}
	shared->over = true;
	EQ(reap(child), 0);
}
