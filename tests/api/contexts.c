/* Contexts, and what cancelling does to native and plain calls. */
#include <arpa/inet.h>
#include <poll.h>
#include <pty.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/msg.h>
#include <sys/socket.h>

#include "cases.h"

static void cancelling_goes_down_the_tree(void)
{
	weft_context *root = new_context(NULL), *left = new_context(root);
	weft_context *right = new_context(root), *leaf = new_context(left);

	weft_context_cancel(left, -EIO);
	EQ(weft_context_cause(leaf), -EIO);
	EQ(weft_context_cause(root), 0);
	EQ(weft_context_cause(right), 0);
	weft_context_free(left);
	weft_context_cancel(root, 0);
	EQ(weft_context_cause(right), -ECANCELED);
	EQ(weft_context_cause(leaf), -EIO);
	weft_context_free(root);

	weft_context *late = new_context(leaf);

	EQ(weft_context_cause(late), -EIO);
	weft_context_free(leaf);
	weft_context_free(right);
	weft_context_free(late);
}

static void a_deep_tree_needs_no_stack(void)
{
	weft_context *root = new_context(NULL), *leaf = new_context(root);

	for (int i = 0; i < CROWD(300000); i++) {
		weft_context *parent = leaf;

		leaf = new_context(parent);
		weft_context_free(parent);
	}
	weft_context_cancel(root, -EIO);
	EQ(weft_context_cause(leaf), -EIO);
	weft_context_free(root);
	weft_context_free(leaf);
}

static void deadlines_all_fire_and_none_early(void)
{
	enum { CONTEXTS = 300, STRIDE = 127 };
	weft_context *contexts[CONTEXTS], *distant;
	const int64_t step = 100 * WEFT_MICROSECOND;

	EQ(weft_context_new(&distant, NULL, weft_after(3600 * WEFT_SECOND)), 0);
	let_others_park();

	int64_t first = SOON;

	for (int i = 0, n; n = i * STRIDE % CONTEXTS, i < CONTEXTS; i++)
		EQ(weft_context_new(&contexts[n], NULL, first + n * step), 0);
	for (int n = 0; n < CONTEXTS; n += 3)
		weft_context_free(contexts[n]);
	for (int n = 1; n < CONTEXTS; n += n % 3) {
		struct weft_case cancelled = weft_case_cancelled(contexts[n]);

		EQ(weft_select(&cancelled, 1, WEFT_FOREVER), 0);
		EQ(cancelled.result, -ETIMEDOUT);
		CHECK(weft_now(), >=, first + n * step);
		weft_context_free(contexts[n]);
	}
	EQ(weft_context_cause(distant), 0);
	weft_context_free(distant);
	EQ(weft_context_new(&distant, NULL, WEFT_NO_WAIT), 0);
	EQ(weft_context_cause(distant), -ETIMEDOUT);
	weft_context_free(distant);
}

static int silent[2], listener, full_listener, terminal, locked_file, message_queue;
static struct sockaddr_in full_address;
static pid_t endless_child;

static int listen_on_loopback(int backlog, struct sockaddr_in *address)
{
	int fd = OK(socket(AF_INET, SOCK_STREAM, 0));
	socklen_t size = sizeof(*address);

	*address = (struct sockaddr_in){ AF_INET, 0, { htonl(INADDR_LOOPBACK) }, { 0 } };
	OK(bind(fd, (struct sockaddr *)address, size));
	OK(listen(fd, backlog));
	OK(getsockname(fd, (struct sockaddr *)address, &size));
	return fd;
}

static int connect_to_full(void)
{
	return connect(OK(socket(AF_INET, SOCK_STREAM, 0)), (struct sockaddr *)&full_address,
		       sizeof(full_address));
}

static void prepare_things_to_wait_for(void)
{
	struct sockaddr_in address;
	char *name = temp_name();
	int master;

	if (!(endless_child = OK(fork()))) {
		alarm(100);
		_exit(pause());
	}
	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, silent));
	listener = listen_on_loopback(1, &address);
	full_listener = listen_on_loopback(0, &full_address);
	OK(connect_to_full());
	OK(poll(&(struct pollfd){ full_listener, POLLIN, 0 }, 1, -1));
	OK(openpty(&master, &terminal, NULL, NULL, NULL));
	locked_file = OK(mkstemp(name));
	OK(flock(locked_file, LOCK_EX));
	OK(fcntl(locked_file, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK }));
	locked_file = OK(open(name, O_RDWR));
	OK(unlink(name));
	free(name);
	message_queue = OK(msgget(IPC_PRIVATE, 0600));
}

enum { PLAIN_CALLS = 17 };

static long make_plain_call(long which)
{
	struct epoll_event event;
	char byte;
	fd_set set;
	sigset_t no_signals;

	sigemptyset(&no_signals);
	FD_ZERO(&set);
	FD_SET(silent[0], &set);
	/* clang-format off */
	switch (which) {
	case 0: return read(silent[0], &byte, 1);
	case 1: return recv(silent[0], &byte, 1, 0);
	case 2: return accept(listener, NULL, NULL);
	case 3: return connect_to_full();
	case 4: return poll(&(struct pollfd){ silent[0], POLLIN, 0 }, 1, -1);
	case 5: return select(silent[0] + 1, &set, NULL, NULL, NULL);
	case 6: return epoll_wait(epoll_create1(0), &event, 1, -1);
	case 7: return nanosleep(&(struct timespec){ 3600, 0 }, NULL);
	case 8: return read(terminal, &byte, 1);
	case 9: return waitpid(endless_child, NULL, 0);
	case 10: return flock(locked_file, LOCK_EX);
	case 11: return fcntl(locked_file, F_OFD_SETLKW, &(struct flock){ .l_type = F_WRLCK });
	case 12: return waitid(P_PID, endless_child, &(siginfo_t){ 0 }, WEXITED);
	case 13: return msgrcv(message_queue, &event, 1, 0, 0);
	case 14: return sigsuspend(&no_signals);
	case 15: return sigwaitinfo(&no_signals, NULL);
	default: return pause();
	}
	/* clang-format on */
}

static void *report_plain_call(void *which)
{
	return (void *)(long)(make_plain_call((long)which) < 0 ? errno : 0);
}

static void cancel_plain_calls(typeof(weft_spawn) *spawn_function)
{
	prepare_things_to_wait_for();
	for (int beforehand = 0; beforehand < 2; beforehand++) {
		for (long which = 0; which < PLAIN_CALLS; which++) {
			struct weft_options options = { .context = new_context(NULL) };
			weft_task *task;

			if (beforehand)
				weft_context_cancel(options.context, 0);
			EQ(spawn_function(&task, report_plain_call, (void *)which, &options), 0);
			if (!beforehand)
				EQ(weft_join(task, NULL, SOON), -ETIMEDOUT);
			weft_context_cancel(options.context, 0);
			EQ(which * 1000 + result_of(task), which * 1000 + ECANCELED);
			weft_context_free(options.context);
		}
	}
	OK(kill(endless_child, SIGKILL));
	OK(msgctl(message_queue, IPC_RMID, NULL));
}

static void plain_calls_are_cancelled(void)
{
	cancel_plain_calls(weft_spawn);
}

static void plain_calls_are_cancelled_on_kernel_threads(void)
{
	cancel_plain_calls(weft_spawn_blocking);
}

static char megabytes[4 << 20];

static void *write_everything(void *fd)
{
	return (void *)write((int)(long)fd, megabytes, sizeof(megabytes));
}

static void a_cancelled_write_reports_what_it_sent(void)
{
	weft_context *context = new_context(NULL);
	long received = 0;
	char block[4096];

	OK(socketpair(AF_UNIX, SOCK_STREAM, 0, silent));

	weft_task *writer = spawn_in(context, write_everything, (void *)(long)silent[0]);

	received += CHECK(read(silent[1], block, sizeof(block)), >, 0);
	weft_context_cancel(context, 0);

	long sent = CHECK(result_of(writer), <, sizeof(megabytes));

	for (long got; (got = recv(silent[1], block, sizeof(block), MSG_DONTWAIT)) > 0;)
		received += got;
	EQ(received, sent);
	weft_context_free(context);
}

enum { LINES = 100 };

static ssize_t write_to_pipe(void *unused __attribute__((unused)), const char *text, size_t size)
{
	return write(silent[1], text, size);
}

static void *log_a_line(void *stream)
{
	return (void *)(long)(fputs("cancelled\n", stream) < 0 || fflush(stream));
}

static void *open_and_close_streams(void *stop)
{
	while (!*(atomic_bool *)stop)
		fclose(fopen("/dev/null", "w"));
	return NULL;
}

static void *count_lines(void *unused __attribute__((unused)))
{
	char block[4096];
	long lines = 0;

	for (long got; (got = OK(read(silent[0], block, sizeof(block))));)
		while (got--)
			lines += block[got] == '\n';
	return (void *)lines;
}

/* The pipe is full, so the flush has to wait, with the lines of others in its buffer. */
static void cancelling_loses_no_line_of_a_shared_stream(void)
{
	weft_context *context = new_context(NULL);
	atomic_bool stop = false;
	pthread_t bystander = start(open_and_close_streams, (long)&stop);

	weft_context_cancel(context, 0);
	for (int has_descriptor = 0; has_descriptor < 2; has_descriptor++) {
		OK(pipe(silent));
		OK(write(silent[1], megabytes, OK(fcntl(silent[1], F_GETPIPE_SZ))));
		FILE *stream =
			has_descriptor ?
				fdopen(silent[1], "w") :
				fopencookie(NULL, "w",
					    (cookie_io_functions_t){ .write = write_to_pipe });

		for (int i = 0; i < LINES; i++)
			OK(fprintf(stream, "order %d is paid\n", i));
		weft_task *logger = spawn_in(context, log_a_line, stream);

		EQ(weft_join(logger, NULL, weft_after(50 * WEFT_MILLISECOND)), -ETIMEDOUT);
		pthread_t reader = start(count_lines, 0);

		EQ(result_of(logger), 0);
		OK(has_descriptor ? 0 : close(silent[1]));
		EQ(fclose(stream), 0);
		EQ(join(reader), LINES + 1);
	}
	stop = true;
	join(bystander);
	weft_context_free(context);
}

static void *post_later(void *semaphore)
{
	let_others_park();
	OK(sem_post(semaphore));
	return NULL;
}

static void a_cancelled_thread_can_clean_up(void)
{
	weft_context *context = new_context(NULL);
	weft_chan *chan = new_chan(0, 1);
	FILE *file = tmpfile();
	int master;
	sem_t semaphore;

	OK(sem_init(&semaphore, 0, 0));
	OK(pipe(silent));
	OK(openpty(&master, &terminal, NULL, NULL, NULL));
	weft_context_cancel(context, 0);
	EQ(weft_context_enter(context), 0);

	pthread_t poster = start(post_later, (long)&semaphore);

	OK(sem_wait(&semaphore));
	join(poster);
	put(terminal, 'x');
	put(silent[1], 'x');
	EQ(get(silent[0]), 'x');
	put(fileno(file), 'x');
	OK(fsync(fileno(file)));
	EQ(posix_fadvise(fileno(file), 0, 0, POSIX_FADV_DONTNEED), 0);
	OK(lseek(fileno(file), 0, SEEK_SET));
	EQ(get(fileno(file)), 'x');
	EQ(weft_chan_send(chan, NULL, WEFT_FOREVER), 0);
	EQ(weft_chan_send(chan, NULL, WEFT_FOREVER), -ECANCELED);
	EQ(weft_context_enter(NULL), 0);
	EQ(weft_chan_send(chan, NULL, SOON), -ETIMEDOUT);
	OK(usleep(1000));
	weft_chan_free(chan);
	weft_context_free(context);
}

static void *wait_in_every_way(void *unused)
{
	struct weft_case own = weft_case_cancelled(weft_context_current());
	weft_waitgroup *waitgroup;
	weft_promise *promise;
	weft_future *future;

	EQ(weft_select(&own, 1, WEFT_FOREVER), 0);
	EQ(own.result, -EIO);
	EQ(weft_sleep(WEFT_FOREVER), -ECANCELED);
	EQ(weft_chan_recv(NULL, NULL, WEFT_FOREVER), -ECANCELED);
	EQ(weft_promise_new(&promise, &future), 0);
	EQ(weft_await(future, NULL, WEFT_FOREVER), -ECANCELED);
	EQ(weft_await_all(&future, 1, WEFT_FOREVER), -ECANCELED);
	weft_future_free(future);
	weft_promise_reject(promise, 0);
	EQ(weft_waitgroup_new(&waitgroup), 0);
	EQ(weft_waitgroup_add(waitgroup, 1), 0);
	EQ(weft_waitgroup_wait(waitgroup, WEFT_FOREVER), -ECANCELED);
	weft_waitgroup_free(waitgroup);
	return unused;
}

static void *sleep_briefly(void *unused __attribute__((unused)))
{
	EQ(weft_context_current(), NULL);
	return (void *)(long)usleep(100);
}

static void *enter_and_return(void *context)
{
	return (void *)(long)weft_context_enter(context);
}

static void a_context_ends_with_its_task_or_thread(void)
{
	weft_context *context = new_context(NULL);
	weft_task *task = spawn_in(context, wait_in_every_way, NULL);

	EQ(join(start(enter_and_return, (long)context)), 0);
	let_others_park();
	weft_context_cancel(context, -EIO);
	result_of(task);
	EQ(result_of(spawn(enter_and_return, context)), 0);
	weft_context_free(context);
	for (int i = 0; i < 10; i++)
		EQ(result_of(spawn(sleep_briefly, NULL)), 0);
}

static void count_call(void *calls)
{
	++*(atomic_int *)calls;
}

static const char request_id, user;

static void *report_request_id(void *unused __attribute__((unused)))
{
	return weft_context_get(weft_context_current(), &request_id);
}

static void *spawn_heir(void *unused)
{
	struct weft_options options = { .flags = WEFT_INHERIT_CONTEXT };
	weft_task *heir;

	EQ(result_of(spawn(report_request_id, NULL)), NULL);
	EQ(weft_spawn(&heir, report_request_id, unused, &options), 0);
	options.context = weft_context_current();
	EQ(weft_spawn(NULL, report_request_id, NULL, &options), -EINVAL);
	return (void *)result_of(heir);
}

static void values_go_down_the_tree_and_end_with_it(void)
{
	weft_context *root = new_context(NULL), *leaf = new_context(root);
	atomic_int outer = 0, inner = 0;

	EQ(weft_context_set(root, &request_id, &outer, count_call), 0);
	EQ(weft_context_set(root, &request_id, &inner, count_call), -EEXIST);
	EQ(weft_context_set(root, NULL, &inner, count_call), -EINVAL);
	EQ(weft_context_set(NULL, &user, &inner, count_call), -EINVAL);
	EQ(weft_context_get(leaf, &user), NULL);
	EQ(result_of(spawn_in(leaf, spawn_heir, NULL)), &outer);
	EQ(weft_context_set(leaf, &request_id, &inner, count_call), 0);
	EQ(weft_context_get(leaf, &request_id), &inner);
	EQ(weft_context_get(root, &request_id), &outer);
	weft_context_free(root);
	weft_context_free(weft_context_keep(leaf));
	EQ(outer + inner, 0);
	weft_context_free(leaf);
	EQ(outer, 1);
	EQ(inner, 1);
}

/* No lock may be held, and the context must last. */
static void free_from_hook(void *context)
{
	weft_context *another;

	EQ(weft_context_new(&another, context, SOON), 0);
	EQ(weft_context_cause(another), -ETIMEDOUT);
	weft_context_free(another);
	weft_context_free(context);
}

static void a_hook_is_called_once_if_ever(void)
{
	weft_context *root = new_context(NULL), *leaf = new_context(root), *timed;
	atomic_int calls = 0;

	EQ(weft_context_on_cancel(leaf, count_call, &calls), 0);
	weft_context_free(leaf);
	leaf = new_context(root);
	EQ(weft_context_on_cancel(leaf, count_call, &calls), 0);
	EQ(calls, 0);
	weft_context_cancel(root, 0);
	weft_context_cancel(leaf, 0);
	EQ(calls, 1);
	EQ(weft_context_on_cancel(leaf, count_call, &calls), 0);
	EQ(calls, 2);
	weft_context_free(root);
	weft_context_free(leaf);
	EQ(weft_context_new(&timed, NULL, SOON), 0);
	EQ(weft_context_on_cancel(timed, free_from_hook, timed), 0);
}

static int receive_and_sleep(weft_coro *coro, void *gate)
{
	int result;

	WEFT_CORO_BEGIN(coro);
	WEFT_CORO_AWAIT(coro, result, weft_case_recv(*(weft_chan **)gate, NULL), WEFT_FOREVER);
	WEFT_CORO_END(coro);
	return result ?: weft_sleep(WEFT_FOREVER);
}

/* weft turns dormant for this call, and forgets its threads. A context must not remember one. */
static void contexts_outlast_a_call_that_needs_one_thread(void)
{
	weft_context *context = new_context(NULL), *other = new_context(NULL);
	weft_chan *gate = new_chan(0, 0);
	weft_future *done;

	EQ(weft_context_enter(context), 0);
	for (int i = 0; i < 10 && unshare(CLONE_THREAD); i++)
		sleep_ms(10);
	EQ(weft_context_current(), context);
	weft_context_cancel(context, 0);
	EQ(weft_sleep(WEFT_FOREVER), -ECANCELED);
	EQ(weft_context_enter(NULL), 0);
	EQ(weft_coro_spawn(&done, receive_and_sleep, &gate, sizeof(gate), other), 0);
	while (unshare(CLONE_THREAD)) /* until the workers have left */
		sleep_ms(20);
	EQ(weft_chan_send(gate, NULL, WEFT_NO_WAIT), 0);
	sleep_ms(5);
	weft_context_cancel(other, 0);
	EQ(weft_await(done, NULL, WEFT_FOREVER), -ECANCELED);
	weft_future_free(done);
	weft_chan_free(gate);
	weft_context_free(other);
	weft_context_free(context);
}

RUN_CASES(CASE(cancelling_goes_down_the_tree), CASE(a_deep_tree_needs_no_stack),
	  CASE(deadlines_all_fire_and_none_early),
	  CASE_IF(expects_active(), plain_calls_are_cancelled),
	  CASE_IF(expects_active(), plain_calls_are_cancelled_on_kernel_threads),
	  CASE_IF(expects_active(), a_cancelled_write_reports_what_it_sent),
	  CASE_IF(expects_active(), contexts_outlast_a_call_that_needs_one_thread),
	  CASE(cancelling_loses_no_line_of_a_shared_stream),
	  CASE(values_go_down_the_tree_and_end_with_it), CASE(a_hook_is_called_once_if_ever),
	  CASE(a_cancelled_thread_can_clean_up), CASE(a_context_ends_with_its_task_or_thread))
