/* signalfd_edges.c - keeps an edge-triggered epoll item from reporting one signal again and again.
 *
 * What staged questions have reported is remembered until the next true edge. Mostly the thread
 * reads its signal at once. If it asks again instead, the keeper looks up the items in /proc. An
 * event is dropped only if its file is not ready without staging, so none of the kernel's is lost.
 * A set that has no item for the signals is *deaf*, and is looked up only once.
 */
#include <poll.h>

#include "arch/user.h"
#include "base/memory.h"
#include "base/text.h"
#include "io/poll_safety.h"
#include "sched/kernel/keeper.h"
#include "syscall/file/signalfd.h"

enum { MOST_REPORTS = 64, DEEPEST_NESTING = 5 };

struct reports {
	uint32_t edges;
	unsigned count;
	struct report {
		int set; /* inverted if it is deaf, and then the data are those signals */
		uint64_t data;
	} list[MOST_REPORTS];
};

static PER_ACTIVATION struct {
	LOCK(signalfd_reports) lock;
	struct reports reports;
} known;

struct suspect {
	struct epoll_event event;
	int fd;	      /* of its item */
	bool is_seen; /* an item has its data */
	bool relays;  /* that is a signalfd or a set */
	bool stands;
};

struct survey {
	struct shown_fd set;
	sigbits held;
	struct reports reports;
	struct suspect *suspects;
	long count;
};

struct item {
	uint64_t fd, events, data;
};

struct walk {
	const struct survey *survey;
	int set;
	unsigned depth;
	bool has_news;
};

static struct reports recall(uint32_t edges)
{
	struct reports reports = { .edges = edges };

	lock(&known.lock);
	if (known.reports.edges == edges)
		reports = known.reports;
	unlock(&known.lock);
	return reports;
}

static bool has_report(const struct reports *reports, int set, uint64_t data)
{
	for (unsigned i = 0; i < reports->count; i++)
		if (reports->list[i].set == set && reports->list[i].data == data)
			return true;
	return false;
}

static void remember(uint32_t edges, int set, uint64_t data)
{
	struct reports *reports = &known.reports;

	lock(&known.lock);
	if (edges != reports->edges && edges == LOAD(&signalfd_edges, relaxed)) {
		reports->edges = edges;
		reports->count = 0;
	}
	if (edges == reports->edges && reports->count < MOST_REPORTS &&
	    !has_report(reports, set, data))
		reports->list[reports->count++] = (struct report){ set, data };
	unlock(&known.lock);
}

static bool read_item(const char *line, struct item *item)
{
	return text_field(&line, "tfd:", 10, &item->fd) &&
	       text_field(&line, "events:", 16, &item->events) &&
	       text_field(&line, "data:", 16, &item->data);
}

static bool is_named(const struct survey *survey, uint64_t fd, const char *name)
{
	char path[64], target[32] = "";

	text_format(path, sizeof(path), "%s/fd/%d", survey->set.folder, (int)fd);
	sys_readlink(path, target, sizeof(target) - 1);
	return text_after(target, name);
}

static bool is_set(const struct survey *survey, uint64_t fd)
{
	return is_named(survey, fd, "anon_inode:[eventpoll]");
}

static bool is_signalfd(const struct survey *survey, uint64_t fd)
{
	return is_named(survey, fd, "anon_inode:[signalfd]");
}

static int walk_items(struct walk *walk, void (*each)(const char *line, void *walk))
{
	char path[64];

	text_format(path, sizeof(path), "%s/fdinfo/%d", walk->survey->set.folder, walk->set);
	return text_read_lines(path, each, walk);
}

static void look_for_news(const char *line, void *walk);

/* Would Linux find this set ready for the thread's signals? If in doubt, it would. */
static bool set_has_news(const struct survey *survey, int set, unsigned depth)
{
	struct walk walk = { survey, set, depth, false };

	return depth > DEEPEST_NESTING || walk_items(&walk, look_for_news) || walk.has_news;
}

static bool item_has_news(const struct walk *walk, const struct item *item)
{
	const struct survey *survey = walk->survey;

	if (!(item->events & EPOLLIN) ||
	    (item->events & EPOLLET && has_report(&survey->reports, walk->set, item->data)))
		return false;
	if (is_signalfd(survey, item->fd))
		return signalfd_shown_mask(survey->set.folder, (int)item->fd) & survey->held;
	return is_set(survey, item->fd) && set_has_news(survey, (int)item->fd, walk->depth + 1);
}

static void look_for_news(const char *line, void *data)
{
	struct walk *walk = data;
	struct item item;

	if (!walk->has_news && read_item(line, &item))
		walk->has_news = item_has_news(walk, &item);
}

/* Where items have the same data, nothing tells whose event it is. */
static void judge_suspects(const char *line, void *data)
{
	const struct walk *walk = data;
	const struct survey *survey = walk->survey;
	struct item item;

	if (!read_item(line, &item))
		return;
	for (struct suspect *s = survey->suspects; s < survey->suspects + survey->count; s++) {
		if (s->event.data.u64 != item.data)
			continue;
		s->fd = (int)item.fd;
		s->relays = is_signalfd(survey, item.fd) || is_set(survey, item.fd);
		s->stands = s->is_seen || !s->relays || item.events & EPOLLONESHOT ||
			    item_has_news(walk, &item);
		s->is_seen = true;
	}
}

/* These two run on the keeper, which can open a file without taking one of the program's fds. */
static long survey_events(void *data)
{
	const struct survey *survey = data;

	return walk_items(&(struct walk){ survey, survey->set.fd, 0, false }, judge_suspects);
}

static long survey_set(void *data)
{
	const struct survey *survey = data;

	return set_has_news(survey, survey->set.fd, 0);
}

static bool is_unready(int fd)
{
	struct pollfd file = { fd, POLLIN, 0 };
	long ready = sys_poll(&file, 1, 0);

	return !ready || ready == -EINTR; /* a kick ends only a poll that has found nothing */
}

static void remember_if_deaf(const struct survey *survey)
{
	struct survey afresh = { .set = survey->set, .held = survey->held };

	if (survey->reports.count < MOST_REPORTS && !keeper_run(survey_set, &afresh))
		remember(survey->reports.edges, ~survey->set.fd, survey->held);
}

static long drop_repeats(struct survey *survey, struct epoll_event *events)
{
	bool has_relay = false;
	long kept = 0;

	for (long i = 0; i < survey->count; i++)
		USER_READ(&survey->suspects[i].event, &events[i]);
	if (keeper_run(survey_events, survey))
		return survey->count;
	for (struct suspect *s = survey->suspects; s < survey->suspects + survey->count; s++) {
		has_relay |= s->relays;
		if (s->is_seen && !s->stands && is_unready(s->fd))
			continue;
		if (s->relays)
			remember(survey->reports.edges, survey->set.fd, s->event.data.u64);
		USER_WRITE(&events[kept++], &s->event);
	}
	if (!has_relay)
		remember_if_deaf(survey);
	return kept;
}

long signalfd_sift_events(struct staged_question question, int set, struct epoll_event *events,
			  long count)
{
	struct survey survey = { .held = question.held,
				 .reports = recall(question.edges),
				 .count = count };
	struct epoll_event event;

	if (has_report(&survey.reports, ~set, question.held))
		return count;
	/* The first answer has no repeats. It is cheaper to remember all of it than to look. */
	if (!survey.reports.count && count <= MOST_REPORTS / 2) {
		for (long i = 0; i < count && !USER_READ(&event, &events[i]); i++)
			remember(question.edges, set, event.data.u64);
		return count;
	}
	survey.set = descriptor_show(set);
	survey.suspects = memory_alloc(count * sizeof(*survey.suspects));
	long kept = survey.suspects ? drop_repeats(&survey, events) : count;

	memory_free(survey.suspects, count * sizeof(*survey.suspects));
	return kept;
}

bool signalfd_misled_poll(struct staged_question question, int fd)
{
	struct survey survey = { .held = question.held, .reports = recall(question.edges) };

	if (!survey.reports.count)
		return false;
	survey.set = descriptor_show(fd);
	return is_set(&survey, fd) && !keeper_run(survey_set, &survey) && is_unready(fd);
}

void signalfd_note_item(int fd)
{
	struct descriptor *d = descriptor_at(fd);

	if (!d ||
	    (descriptor_kind(d, fd) == KIND_EVENT &&
	     (LOAD(&d->poll_safety, relaxed) != SAFETY_SAFE || descriptor_may_be_signalfd(d, fd))))
		signalfd_note_edge(ALL_SIGNALS);
}
