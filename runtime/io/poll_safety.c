#include "io/poll_safety.h"

#include <sys/epoll.h>
#include <sys/stat.h>

#include "base/sys.h"
#include "base/text.h"
#include "io/poller.h"
#include "sched/kernel/keeper.h"

/* Counts the additions that need the program's sets out of the poller's. */
static PER_ACTIVATION _Atomic unsigned nesting_pauses;

static bool is_safe_kind(enum file_kind kind)
{
	return kind_is_socket(kind) || kind == KIND_PIPE || kind == KIND_TERMINAL;
}

bool poll_is_safe(const struct descriptor *d)
{
	enum poll_safety known = LOAD(&d->poll_safety, seq_cst);

	return is_safe_kind(LOAD(&d->kind, relaxed)) || known == SAFETY_SAFE ||
	       (known == SAFETY_SET && !LOAD(&nesting_pauses, seq_cst));
}

static enum poll_safety judge_by_link(const char *folder, int fd)
{
	static const char *const safe[] = {
		"socket:[",
		"pipe:[",
		"/dev/pts/",
		"anon_inode:[eventfd]",
		"anon_inode:[timerfd]",
		"anon_inode:[signalfd]",
		"anon_inode:[pidfd]",
		"anon_inode:inotify",
	};
	char path[64], target[32] = "";

	text_format(path, sizeof(path), "%s/fd/%d", folder, fd);
	sys_readlink(path, target, sizeof(target) - 1);
	for (size_t i = 0; i < ARRAY_SIZE(safe); i++)
		if (text_after(target, safe[i]))
			return SAFETY_SAFE;
	return text_after(target, "anon_inode:[eventpoll]") ? SAFETY_SET : SAFETY_UNSAFE;
}

/* SAFETY_SET for any epoll set. */
static enum poll_safety judge_file(int fd)
{
	struct stat status = { 0 };
	/* No set can hold itself, but the kernel looks first whether the file can be polled. */
	long refusal = sys(SYS_epoll_ctl, fd, EPOLL_CTL_DEL, fd, NULL);

	if (refusal == -EPERM || refusal == -EBADF)
		return refusal == -EPERM ? SAFETY_NEEDLESS : SAFETY_UNKNOWN;
	sys(SYS_fstat, fd, &status);
	return S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) ?
		       SAFETY_SAFE :
		       judge_by_link("/proc/thread-self", fd);
}

struct judgement {
	struct shown_fd set;
	enum poll_safety verdict;
};

static void judge_item(const char *line, void *data)
{
	struct judgement *judgement = data;
	uint64_t fd, events;

	if (judgement->verdict != SAFETY_SET || !text_after(line, "tfd:"))
		return;
	if (!text_field(&line, "tfd:", 10, &fd) || !text_field(&line, "events:", 16, &events) ||
	    events & EPOLLEXCLUSIVE || judge_by_link(judgement->set.folder, (int)fd) != SAFETY_SAFE)
		judgement->verdict = SAFETY_UNSAFE;
}

/* On the keeper, which can open a file without taking one of the program's fds. */
static long judge_items(void *data)
{
	struct judgement *judgement = data;
	char path[64];

	text_format(path, sizeof(path), "%s/fdinfo/%d", judgement->set.folder, judgement->set.fd);
	return text_read_lines(path, judge_item, data) ? SAFETY_UNSAFE : judgement->verdict;
}

enum poll_safety poll_safety_examine(struct descriptor *d, int fd)
{
	enum file_kind kind = descriptor_kind(d, fd);

	if (likely(is_safe_kind(kind)))
		return SAFETY_SAFE;
	uint32_t generation = d->generation;
	enum poll_safety verdict = LOAD(&d->poll_safety, relaxed);

	if (likely(verdict != SAFETY_UNKNOWN))
		return verdict;
	verdict = judge_file(fd);
	if (verdict == SAFETY_SET &&
	    keeper_run(judge_items, &(struct judgement){ descriptor_show(fd), SAFETY_SET }) !=
		    SAFETY_SET)
		verdict = SAFETY_UNSAFE;
	descriptor_lock(d);
	if (d->generation == generation && LOAD(&d->poll_safety, relaxed) == SAFETY_UNKNOWN)
		STORE(&d->poll_safety, verdict, relaxed);
	descriptor_unlock(d);
	return verdict;
}

void poll_safety_note_created(int fd, long number)
{
	bool is_set = number == SYS_epoll_create || number == SYS_epoll_create1;

	if (!is_set && number != SYS_eventfd && number != SYS_eventfd2 &&
	    number != SYS_timerfd_create && number != SYS_signalfd && number != SYS_signalfd4 &&
	    number != SYS_inotify_init && number != SYS_inotify_init1 && number != SYS_pidfd_open)
		return;
	if (is_set)
		descriptor_created(fd, KIND_EVENT);
	struct descriptor *d = descriptor_at(fd);

	if (d)
		STORE(&d->poll_safety, is_set ? SAFETY_SET : SAFETY_SAFE, relaxed);
}

/* A set within a set is unsafe too, so that the poller's adds no level to the deepest nesting. */
static bool spoils_set(int fd, uint32_t events)
{
	struct descriptor *d = descriptor_at(fd);

	if (!d ||
	    events & EPOLLEXCLUSIVE) /* such an event stops at a set with a thread asleep in it */
		return true;
	if (likely(is_safe_kind(descriptor_kind(d, fd))))
		return false;
	enum poll_safety known = LOAD(&d->poll_safety, relaxed);

	return (known == SAFETY_UNKNOWN ? judge_file(fd) : known) != SAFETY_SAFE;
}

static void unwatch_sets(bool forget_shared)
{
	for (int fd = descriptor_next(0); fd >= 0; fd = descriptor_next(fd + 1)) {
		struct descriptor *d = descriptor_peek(fd);
		uint8_t set = SAFETY_SET;

		if (LOAD(&d->poll_safety, relaxed) != set ||
		    (forget_shared && descriptor_is_private(d)))
			continue;
		if (forget_shared)
			CAS(&d->poll_safety, &set, SAFETY_UNKNOWN);
		poller_unwatch(fd);
	}
}

/* The kernel limits how many nested sets one file is in, and counts the poller's too. */
static long add_unnested(const long args[6])
{
	FETCH(add, &nesting_pauses, 1, seq_cst);
	poller_unwatch((int)args[0]);
	long result = sys_with(SYS_epoll_ctl, args);

	if (result == -EINVAL || result == -ELOOP) {
		unwatch_sets(false);
		result = sys_with(SYS_epoll_ctl, args);
	}
	FETCH(sub, &nesting_pauses, 1, seq_cst);
	return result;
}

static long add(const long args[6])
{
	long result = sys_with(SYS_epoll_ctl, args);

	return unlikely(result == -EINVAL || result == -ELOOP) ? add_unnested(args) : result;
}

long poll_safety_add_item(const long args[6], uint32_t events)
{
	struct descriptor *set = descriptor_at((int)args[0]);

	if (!set || likely(!spoils_set((int)args[2], events)))
		return set ? add(args) : sys_with(SYS_epoll_ctl, args);
	enum poll_safety before = EXCHANGE(&set->poll_safety, SAFETY_UNSAFE, seq_cst);

	poller_unwatch((int)args[0]);
	long result = add(args);

	if (result) /* as for a regular file, which programs try */
		STORE(&set->poll_safety, before == SAFETY_UNSAFE ? before : SAFETY_UNKNOWN,
		      relaxed);
	else if (before != SAFETY_UNSAFE && !descriptor_is_private(set))
		unwatch_sets(true); /* it may have other fds */
	return result;
}
