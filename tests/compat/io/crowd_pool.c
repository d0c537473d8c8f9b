/* Calls that can only block. However many threads are in them, the rest of the program runs. */
#include "crowd.h"

#include <linux/aio_abi.h>
#include <mqueue.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>

struct note {
	long type;
	char text;
};

static int folder, mailbox, queue, semaphores, watcher;

static const char *name_of(const struct slot *s)
{
	static __thread char name[16];

	snprintf(name, sizeof(name), "%d", s->index);
	return name;
}

static void make_nothing(struct slot *s __attribute__((unused)))
{
}

static void make_fifo(struct slot *s)
{
	unlinkat(folder, name_of(s), 0);
	OK(mkfifoat(folder, name_of(s), 0600));
}

static void open_to_read(struct slot *s)
{
	s->ends[0] = OK(openat(folder, name_of(s), O_RDONLY));
}

static void open_to_write(struct slot *s)
{
	s->ends[1] = OK(openat(folder, name_of(s), O_WRONLY));
}

static void make_open_fifo(struct slot *s)
{
	make_fifo(s);
	s->ends[0] = OK(openat(folder, name_of(s), O_RDWR));
	open_to_write(s);
}

static void make_terminal(struct slot *s)
{
	s->ends[0] = OK(posix_openpt(O_RDWR | O_NOCTTY));
	OK(unlockpt(s->ends[0]));
	s->ends[1] = OK(ioctl(s->ends[0], TIOCGPTPEER, O_RDWR | O_NOCTTY));
}

static void make_full_counter(struct slot *s)
{
	s->ends[0] = OK(eventfd(0, 0));
	OK(eventfd_write(s->ends[0], UINT64_MAX - 1));
}

static void write_counter(struct slot *s)
{
	OK(eventfd_write(s->ends[0], 1));
}

static void read_counter(struct slot *s)
{
	OK(eventfd_read(s->ends[0], &(eventfd_t){ 0 }));
}

static void make_lingering(struct slot *s)
{
	const struct linger long_enough = { 1, 600 };

	tcp_pair(s->ends);
	s->amount = fill(s->ends[1]);
	OK(setsockopt(s->ends[1], SOL_SOCKET, SO_LINGER, &long_enough, sizeof(long_enough)));
}

static void close_lingering(struct slot *s)
{
	OK(close(s->ends[1]));
	s->ends[1] = 0;
}

static void connect_to_unix(int listener, int fd)
{
	struct sockaddr_un address;
	socklen_t size = sizeof(address);

	OK(getsockname(listener, &address, &size));
	OK(connect(fd, &address, size));
}

static void make_full_listener(struct slot *s)
{
	for (int i = 0; i < 2; i++)
		s->ends[i] = OK(socket(AF_UNIX, SOCK_STREAM, 0));
	OK(bind(s->ends[0], &(struct sockaddr){ .sa_family = AF_UNIX }, sizeof(sa_family_t)));
	OK(listen(s->ends[0], 0));
	connect_to_unix(s->ends[0], s->ends[1]);
}

static void connect_again(struct slot *s)
{
	s->more[1] = OK(socket(AF_UNIX, SOCK_STREAM, 0));
	connect_to_unix(s->ends[0], s->more[1]);
}

static void accept_once(struct slot *s)
{
	s->more[0] = OK(accept(s->ends[0], NULL, NULL));
}

static void splice_memory(struct slot *s)
{
	EQ(vmsplice(s->ends[1], &(struct iovec){ "x", 1 }, 1, 0), 1);
}

static void receive_note(struct slot *s)
{
	EQ(msgrcv(queue, &(struct note){ 0 }, 1, s->index + 1, 0), 1);
}

static void send_note(struct slot *s)
{
	OK(msgsnd(queue, &(struct note){ s->index + 1, 'x' }, 1, 0));
}

static void lower_semaphore(struct slot *s)
{
	OK(semop(semaphores, &(struct sembuf){ s->index, -1, 0 }, 1));
}

static void raise_semaphore(struct slot *s)
{
	OK(semop(semaphores, &(struct sembuf){ s->index, 1, 0 }, 1));
}

/* The whole machine may have only 256 of these, so the crowd shares one. */
static void open_mailbox(void)
{
	char name[32];

	snprintf(name, sizeof(name), "/crowd.%d", getpid());
	mailbox = OK(mq_open(name, O_RDWR | O_CREAT | O_EXCL, 0600,
			     &(struct mq_attr){ .mq_maxmsg = 1, .mq_msgsize = 1 }));
	OK(mq_unlink(name));
}

static void receive_message(struct slot *s __attribute__((unused)))
{
	EQ(mq_receive(mailbox, &(char){ 0 }, 1, NULL), 1);
}

static void send_message(struct slot *s __attribute__((unused)))
{
	OK(mq_send(mailbox, "x", 1, 0));
}

static void fill_mailbox(struct slot *s)
{
	if (!s->index)
		send_message(s);
}

static void send_to_all(struct slot *s)
{
	for (int i = 0; !s->index && i < CROWD; i++)
		send_message(s);
}

static void receive_from_all(struct slot *s)
{
	for (int i = 0; !s->index && i < CROWD; i++)
		receive_message(s);
}

static void await_completion(struct slot *s)
{
	struct iocb request = { .aio_lio_opcode = IOCB_CMD_POLL,
				.aio_fildes = s->ends[0],
				.aio_buf = POLLIN };
	aio_context_t context = 0;

	OK(syscall(SYS_io_setup, 1, &context));
	EQ(syscall(SYS_io_submit, context, 1, &(struct iocb *){ &request }), 1);
	EQ(syscall(SYS_io_getevents, context, 1, 1, &(struct io_event){ 0 }, NULL), 1);
	OK(syscall(SYS_io_destroy, context));
}

static void read_change(struct slot *s __attribute__((unused)))
{
	struct inotify_event event[2]; /* room for one event and its name */

	EQ(read(watcher, event, sizeof(event)), sizeof(event));
}

/* Any reader may get an event, so all are released at the end. */
static void change_folder(struct slot *s)
{
	for (int i = 0; !s->index && i < CROWD; i++)
		OK(unlinkat(folder, name_of(&(struct slot){ .index = i }), 0));
}

static void remove_shared_objects(void)
{
	msgctl(queue, IPC_RMID, NULL);
	semctl(semaphores, 0, IPC_RMID);
}

int main(void)
{
	static const struct kind kinds[] = {
		KIND(make_fifo, open_to_read, open_to_write),
		KIND(make_fifo, open_to_write, open_to_read),
		KIND(make_open_fifo, read_byte, write_byte),
		KIND(make_terminal, read_byte, write_byte),
		KIND(make_full_counter, write_counter, read_counter),
		KIND(make_lingering, close_lingering, make_room),
		KIND(make_full_listener, connect_again, accept_once),
		KIND(make_full_pipe, splice_memory, make_room),
		KIND(make_nothing, receive_message, send_to_all),
		KIND(fill_mailbox, send_message, receive_from_all),
		KIND(make_pipe, await_completion, write_byte),
		KIND(make_nothing, receive_note, send_note),
		KIND(make_nothing, lower_semaphore, raise_semaphore),
	};
	char *path = mkdtemp(temp_name());

	raise_descriptor_limit();
	folder = OK(open(path, O_RDONLY));
	queue = OK(msgget(IPC_PRIVATE, 0600));
	semaphores = OK(semget(IPC_PRIVATE, CROWD, 0600));
	open_mailbox();
	atexit(remove_shared_objects);
	for (int i = 0; i < LENGTH(kinds); i++)
		run_crowd(&kinds[i], true);
	watcher = OK(inotify_init());
	OK(inotify_add_watch(watcher, path, IN_DELETE));
	run_crowd(&(struct kind)KIND(make_nothing, read_change, change_folder), true);
}
