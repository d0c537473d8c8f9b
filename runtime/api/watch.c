#include "api/watch.h"

#include <poll.h>
#include <sys/epoll.h>

enum { BUCKETS = 4096, EVENTS_AT_ONCE = 64 };

/* The buckets and the epoll descriptor exist while the thread does. */
static PER_ACTIVATION struct {
	struct mutex lock;
	_Atomic size_t holds; /* grows under the lock */
	struct watch_bucket *buckets;
	int epoll;
} notifier CACHE_ALIGNED;

static struct select_case *case_of(struct offer *offer)
{
	return CONTAINER_OF(offer, struct select_case, offer);
}

int watch_probe(const struct select_case *c)
{
	struct pollfd file = { c->fd, c->events, 0 };

	if (sys_poll(&file, 1, 0) <= 0)
		return -EAGAIN;
	return file.revents & POLLNVAL ? -EBADF : 0;
}

/* One-shot, so that a descriptor for which nobody waits any more costs at most one event. */
static int register_locked(struct watch_bucket *bucket, int fd)
{
	ASSERT_MUTEX_HELD(&bucket->lock);
	struct epoll_event event = { .events = EPOLLONESHOT, .data.fd = fd };

	LIST_FOR_EACH(offer, &bucket->offers, struct offer, link)
		if (case_of(offer)->fd == fd)
			event.events |= case_of(offer)->events;
	if (event.events == EPOLLONESHOT)
		return 0;
	long result = arch_program_syscall(SYS_epoll_ctl, notifier.epoll, EPOLL_CTL_MOD, fd,
					   (long)&event, 0);

	if (result == -ENOENT)
		result = arch_program_syscall(SYS_epoll_ctl, notifier.epoll, EPOLL_CTL_ADD, fd,
					      (long)&event, 0);
	return (int)result;
}

/* Claims the descriptor's offers: those that are ready, or with an error all of them. An event may
 * be older than an offer, so it proves nothing. */
static void claim_locked(struct watch_bucket *bucket, int fd, int error, struct list *claimed)
{
	ASSERT_MUTEX_HELD(&bucket->lock);
	LIST_FOR_EACH(offer, &bucket->offers, struct offer, link) {
		struct select_case *c = case_of(offer);

		if (c->fd != fd)
			continue;
		int result = error ? error : watch_probe(c);

		if (result == -EAGAIN)
			continue;
		offer_unlist(&bucket->offers, offer);
		if (choice_claim(offer->choice)) {
			c->result = result;
			list_append(claimed, &offer->link);
		}
	}
}

static void update(int fd, bool had_event)
{
	struct watch_bucket *bucket = &notifier.buckets[fd % BUCKETS];
	struct list claimed = { 0 };

	mutex_lock(&bucket->lock);
	if (had_event)
		claim_locked(bucket, fd, 0, &claimed);
	int error = register_locked(bucket, fd);

	if (error)
		claim_locked(bucket, fd, error, &claimed);
	mutex_unlock(&bucket->lock);
	LIST_FOR_EACH(offer, &claimed, struct offer, link)
		offer_finish(offer, case_of(offer)->result);
}

void watch_arm(int fd)
{
	update(fd, false);
}

static void close_locked(void)
{
	ASSERT_MUTEX_HELD(&notifier.lock);
	arch_program_syscall(SYS_close, notifier.epoll, 0, 0, 0, 0);
	program_free(notifier.buckets);
	notifier.buckets = NULL;
}

static bool close_if_unused(void)
{
	mutex_lock(&notifier.lock);
	/* Acquire pairs with watch_release(), after which its caller leaves the buckets alone. */
	bool unused = !LOAD(&notifier.holds, acquire);

	if (unused)
		close_locked();
	mutex_unlock(&notifier.lock);
	return unused;
}

static void *watch_descriptors(void *unused)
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
			update(events[i].data.fd, true);
	} while (ready > 0 || !close_if_unused());
	return unused;
}

static int open_locked(void)
{
	ASSERT_MUTEX_HELD(&notifier.lock);
	const size_t size = BUCKETS * sizeof(*notifier.buckets);

	notifier.epoll = (int)arch_program_syscall(SYS_epoll_create1, EPOLL_CLOEXEC, 0, 0, 0, 0);
	if (notifier.epoll < 0)
		return notifier.epoll;
	notifier.buckets = program_alloc(size);
	if (notifier.buckets)
		memset(notifier.buckets, 0, size);
	int error = notifier.buckets ?
			    program_start_thread(watch_descriptors, NULL, DEFAULT_STACK_BYTES) :
			    -ENOMEM;

	if (error)
		close_locked();
	return error;
}

int watch_hold(struct select_case *c)
{
	int error = program_require_active();

	if (error)
		return error;
	mutex_lock(&notifier.lock);
	error = notifier.buckets ? 0 : open_locked();
	if (!error) {
		FETCH(add, &notifier.holds, 1, relaxed);
		c->object = &notifier.buckets[c->fd % BUCKETS];
	}
	mutex_unlock(&notifier.lock);
	return error;
}

void watch_release(void)
{
	FETCH(sub, &notifier.holds, 1, release);
}
