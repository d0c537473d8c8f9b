/* select.c - select and pselect6. */
#include <fcntl.h>

#include "base/memory.h"
#include "io/fd/hidden.h"
#include "io/headroom.h"
#include "syscall/call/timeout.h"
#include "syscall/file/calls.h"
#include "syscall/file/poll.h"
#include "syscall/signal/signals.h"

enum { SETS = 3, USUAL_LIMIT = 1024, USUAL_WORDS = USUAL_LIMIT / 64 };

struct selection {
	struct polling polling;
	int limit;
	size_t words;
	uint64_t *asked, *answer; /* SETS sets of `words` words each */
};

static long ask_select(struct polling *p)
{
	struct selection *s = (struct selection *)p;
	struct timeval now = { 0, 0 };

	memcpy(s->answer, s->asked, SETS * s->words * sizeof(uint64_t));
	return sys_select(s->limit, s->answer, s->answer + s->words, s->answer + 2 * s->words,
			  &now);
}

static long block_in_select(struct polling *p, struct timespec *timeout)
{
	struct selection *s = (struct selection *)p;
	const long args[6] = { s->limit, (long)s->answer, (long)(s->answer + s->words),
			       (long)(s->answer + 2 * s->words), (long)timeout };

	memcpy(s->answer, s->asked, SETS * s->words * sizeof(uint64_t));
	if (timeout && p->thread->call != SYS_pselect6) /* the older call takes microseconds */
		timeout->tv_nsec = (timeout->tv_nsec + MICROSECOND - 1) / MICROSECOND;
	return polling_wait_in(p, p->thread->call, args);
}

static uint32_t selected_events(const struct selection *s, int fd)
{
	static const uint32_t events[SETS] = { EPOLLIN, EPOLLOUT, EPOLLPRI };
	uint32_t selected = 0;

	for (size_t set = 0; set < SETS; set++)
		if (s->asked[set * s->words + fd / 64] >> fd % 64 & 1)
			selected |= events[set];
	return selected;
}

/* The lowest fd from `fd` on that is in any set, or the limit. */
static int next_selected(const struct selection *s, int fd)
{
	for (; fd < s->limit; fd = ALIGN_DOWN(fd, 64) + 64) {
		const uint64_t *word = s->asked + fd / 64;
		uint64_t bits = (word[0] | word[s->words] | word[2 * s->words]) >> fd % 64;

		if (bits)
			return MIN(fd + __builtin_ctzl(bits), s->limit);
	}
	return s->limit;
}

static long select_with_sets(struct selection *s)
{
	struct thread *self = s->polling.thread;
	size_t bytes = s->words * sizeof(uint64_t), wanted = 0;

	for (int set = 0; set < SETS; set++)
		if (ARG(self, 1 + set) &&
		    user_copy(s->asked + set * s->words, POINTER_ARG(self, 1 + set), bytes))
			return -EFAULT;
	for (int fd = next_selected(s, 0); fd < s->limit; fd = next_selected(s, fd + 1), wanted++)
		if (descriptor_is_hidden(fd))
			return -EBADF;
	if (polling_reserve(&s->polling, wanted))
		return -ENOMEM;
	for (int fd = next_selected(s, 0); fd < s->limit; fd = next_selected(s, fd + 1))
		polling_add(&s->polling, fd, selected_events(s, fd));
	long result = poll_until_ready(&s->polling);

	for (int set = 0; set < SETS && result >= 0; set++)
		if (ARG(self, 1 + set) &&
		    user_copy(POINTER_ARG(self, 1 + set), s->answer + set * s->words, bytes))
			return -EFAULT;
	return result;
}

/* Programs pass their whole limit with a small set, as the kernel stops at its table's end. Hidden
 * descriptors have made that table longer. */
static int effective_limit(int limit)
{
	if (limit <= USUAL_LIMIT ||
	    (!descriptor_is_hidden(limit - 1) && sys(SYS_fcntl, limit - 1, F_GETFD) >= 0))
		return limit;
	int size = headroom_table_size();

	return MIN(limit, size);
}

static long select_below(struct selection *s, int limit)
{
	uint64_t usual[2 * SETS * USUAL_WORDS];

	s->limit = limit;
	if (s->limit < 0)
		return -EINVAL;
	s->words = ALIGN_UP((size_t)s->limit, 64) / 64;
	size_t bytes = s->words * sizeof(uint64_t) * 2 * SETS;

	s->asked = bytes > sizeof(usual) ? memory_alloc(bytes) : memset(usual, 0, bytes / 2);
	if (!s->asked)
		return -ENOMEM;
	s->answer = s->asked + SETS * s->words;
	long result = select_with_sets(s);

	if (bytes > sizeof(usual))
		memory_free(s->asked, bytes);
	s->asked = s->answer = NULL;
	return result;
}

static long swap_select_mask(struct thread *self)
{
	struct {
		const sigbits *mask;
		size_t size;
	} pack = { NULL, 0 };

	if (ARG(self, 5) && USER_READ(&pack, ARG(self, 5)))
		return -EFAULT;
	return signal_swap_mask(self, pack.mask, pack.size);
}

long call_select(struct thread *self)
{
	struct selection s = {
		.polling = { .thread = self, .ask = ask_select, .block = block_in_select }
	};
	bool precise = self->call == SYS_pselect6;
	long result = precise ? deadline_from_timespec(POINTER_ARG(self, 4), &s.polling.deadline) :
				deadline_from_timeval(POINTER_ARG(self, 4), &s.polling.deadline);

	if (precise && !result)
		result = swap_select_mask(self);
	if (result)
		return result;
	result = select_below(&s, effective_limit(INT_ARG(self, 0)));
	if (unlikely(result == -EBADF) && !s.polling.joined && headroom_table_size() < s.limit) {
		s.polling.count = 0;
		result = select_below(&s, headroom_table_size());
	}
	void *timeout = timeouts_stick() ? NULL : POINTER_ARG(self, 4);

	if (precise)
		deadline_report_timespec(timeout, s.polling.deadline);
	else
		deadline_report_timeval(timeout, s.polling.deadline);
	signal_restore_mask(self);
	return result;
}
