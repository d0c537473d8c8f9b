#include "api/watch.h"

#include <poll.h>
#include <sys/epoll.h>

#include "api/starter.h"

enum { BUCKETS = 1024, BLOCK_WATCHES = 64, EVENTS_AT_ONCE = 64 };

/* The watches of neighbouring descriptors. */
struct block {
	struct block *next;
	struct watch watches[BLOCK_WATCHES];
};

/* The blocks and the epoll descriptor exist while the thread does. */
static PER_ACTIVATION struct {
	struct mutex lock;
	_Atomic size_t holds; /* grows under the lock */
	struct block **buckets;
	int epoll;
} notifier CACHE_ALIGNED;

int watch_probe(int fd, short events)
{
	struct pollfd file = { fd, events, 0 };

	if (sys_poll(&file, 1, 0) <= 0)
		return -EAGAIN;
	return file.revents & POLLNVAL ? -EBADF : 0;
}

/* One-shot, so that a descriptor for which nobody waits any more costs at most one event. */
static int register_locked(struct watch *watch)
{
	ASSERT_MUTEX_HELD(&watch->lock);
	uint32_t wanted =
		(watch->readers.first ? EPOLLIN : 0) | (watch->writers.first ? EPOLLOUT : 0);
	struct epoll_event event = { .events = wanted | EPOLLONESHOT, .data.ptr = watch };

	if (!wanted)
		return 0;
	long result = arch_program_syscall(SYS_epoll_ctl, notifier.epoll, EPOLL_CTL_MOD, watch->fd,
					   (long)&event, 0);

	if (result == -ENOENT)
		result = arch_program_syscall(SYS_epoll_ctl, notifier.epoll, EPOLL_CTL_ADD,
					      watch->fd, (long)&event, 0);
	return (int)result;
}

static void claim_all(struct list *offers, int result, struct list *claimed)
{
	for (struct offer *offer; result != -EAGAIN && (offer = offers_claim_first(offers));) {
		CONTAINER_OF(offer, struct select_case, offer)->result = result;
		list_append(claimed, &offer->link);
	}
}

static void update(struct watch *watch, bool had_event)
{
	struct list claimed = { 0 };

	mutex_lock(&watch->lock);
	/* An event may be older than an offer, so it proves nothing. */
	if (had_event && watch->readers.first)
		claim_all(&watch->readers, watch_probe(watch->fd, POLLIN), &claimed);
	if (had_event && watch->writers.first)
		claim_all(&watch->writers, watch_probe(watch->fd, POLLOUT), &claimed);
	int error = register_locked(watch);

	if (error) {
		claim_all(&watch->readers, error, &claimed);
		claim_all(&watch->writers, error, &claimed);
	}
	mutex_unlock(&watch->lock);
	LIST_FOR_EACH(c, &claimed, struct select_case, offer.link)
		offer_finish(&c->offer, c->result);
}

void watch_arm(struct watch *watch)
{
	update(watch, false);
}

static void close_locked(void)
{
	ASSERT_MUTEX_HELD(&notifier.lock);
	arch_program_syscall(SYS_close, notifier.epoll, 0, 0, 0, 0);
	for (size_t i = 0; notifier.buckets && i < BUCKETS; i++) {
		for (struct block *block; (block = notifier.buckets[i]);) {
			notifier.buckets[i] = block->next;
			program_free(block);
		}
	}
	program_free(notifier.buckets);
	notifier.buckets = NULL;
}

static bool close_if_unused(void)
{
	mutex_lock(&notifier.lock);
	/* Acquire pairs with watch_release(), after which its caller leaves the watches alone. */
	bool unused = !LOAD(&notifier.holds, acquire);

	if (unused)
		close_locked();
	mutex_unlock(&notifier.lock);
	return unused;
}

static void watch_descriptors(struct role *role __attribute__((unused)),
			      bool is_makeshift __attribute__((unused)))
{
	static const char name[THREAD_NAME_BYTES] = "weft-notifier";
	struct epoll_event events[EVENTS_AT_ONCE] = { 0 };
	long ready;

	program_set_name(name);
	do {
		ready = arch_program_syscall(SYS_PLAIN_EPOLL_WAIT, notifier.epoll, (long)events,
					     EVENTS_AT_ONCE, LINGER / MILLISECOND, 0);
		WEFT_CHECK(ready >= 0 || ready == -EINTR,
			   "the program has closed weft_select's epoll descriptor");
		for (long i = 0; i < ready; i++)
			update(events[i].data.ptr, true);
	} while (ready > 0 || !close_if_unused());
}

static int open_locked(void)
{
	ASSERT_MUTEX_HELD(&notifier.lock);
	static struct role watcher = { watch_descriptors };
	const size_t size = BUCKETS * sizeof(*notifier.buckets);

	notifier.epoll = (int)arch_program_syscall(SYS_epoll_create1, EPOLL_CLOEXEC, 0, 0, 0, 0);
	if (notifier.epoll < 0)
		return notifier.epoll;
	notifier.buckets = program_alloc(size);
	if (notifier.buckets)
		memset(notifier.buckets, 0, size);
	int error = notifier.buckets ? starter_start(&watcher, DEFAULT_STACK_BYTES) : -ENOMEM;

	if (error)
		close_locked();
	return error;
}

static struct watch *find_locked(int fd)
{
	ASSERT_MUTEX_HELD(&notifier.lock);
	struct block **place = &notifier.buckets[fd / BLOCK_WATCHES % BUCKETS];
	int first = ALIGN_DOWN(fd, BLOCK_WATCHES);

	while (*place && (*place)->watches[0].fd != first)
		place = &(*place)->next;
	if (!*place && (*place = program_alloc(sizeof(**place)))) {
		(*place)->next = NULL;
		for (int i = 0; i < BLOCK_WATCHES; i++)
			(*place)->watches[i] = (struct watch){ .fd = first + i };
	}
	return *place ? &(*place)->watches[fd - first] : NULL;
}

int watch_hold(struct select_case *c)
{
	int error = program_prepare();

	if (error)
		return error;
	mutex_lock(&notifier.lock);
	error = notifier.buckets ? 0 : open_locked();
	if (!error && !(c->object = find_locked(c->fd)))
		error = -ENOMEM;
	if (!error)
		FETCH(add, &notifier.holds, 1, relaxed);
	mutex_unlock(&notifier.lock);
	return error;
}

void watch_release(void)
{
	FETCH(sub, &notifier.holds, 1, release);
}
