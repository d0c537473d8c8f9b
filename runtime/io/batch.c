#include "io/batch.h"

#include "arch/vectors.h"
#include "io/fd/descriptor.h"
#include "sched/kernel/supply.h"
#include "sched/wait.h"

/* How long the first reply waits for others. */
#define GATHERING_TICKS clock_ticks_in(MILLISECOND)
#define JUDGED_TICKS clock_ticks_in(50 * MILLISECOND)
#define PAUSE_TICKS clock_ticks_in(200 * MILLISECOND)

/* Fewer replies do not earn back their switches, nor fewer than the second the ring's overhead. */
enum { SMALLEST_BATCH = 3, SMALLEST_FOR_RING = 6 };
/* Nor do fewer than this make up for a wait in which no more came. */
enum { SMALLEST_AFTER_GAP = 8 };
enum { BATCHES_JUDGED = 32 };

bool batch_is_worthwhile(void)
{
	struct carrier *c = carrier_self();

	if (!c || (!carrier_has_batch(c) && runq_length(&c->queue) < SMALLEST_BATCH))
		return false;
	uint64_t now = clock_ticks();

	return now >= LOAD(&c->batch.paused_until, relaxed) &&
	       now - LOAD(&kthread_self()->switched_at, relaxed) < GATHERING_TICKS &&
	       !LOAD(&process_serves_pages, relaxed) &&
	       likely(keys_read() == KEYS_INITIAL); /* a batch runs with those */
}

/* After a gap of twice the usual length, all that could reply may have done so. */
static void plan_flush(struct carrier *c, bool is_first)
{
	enum { WEIGHT = 16 };
	uint64_t now = clock_ticks(), gap = MIN(now - c->batch.joined_at, GATHERING_TICKS);

	c->batch.usual_gap += gap / WEIGHT - c->batch.usual_gap / WEIGHT;
	c->batch.joined_at = now;
	if (is_first) {
		c->batch.length = 0;
		c->batch.began_at = now;
	}
	c->batch.due_at = MIN(c->batch.began_at + GATHERING_TICKS, now + 2 * c->batch.usual_gap);
	if (++c->batch.length >= RING_ENTRIES)
		c->batch.due_at = c->housekeeping_at = 0;
}

static void join(struct carrier *c, struct reply *reply)
{
	struct reply *before = LOAD(&c->batch.newest, relaxed);

	/* Hands the reply to whoever takes the batch, which may happen at any time. */
	do
		reply->next = before;
	while (!CAS(&c->batch.newest, &before, reply));
	plan_flush(c, !before);
}

long batch_send(struct thread *self, struct reply *reply)
{
	struct carrier *c = carrier_acquire(kthread_self());

	if (!c)
		return BATCH_DECLINED;
	reply->thread = self;
	reply->result = BATCH_DECLINED;
	join(c, reply);
	carrier_release(kthread_self());
	wait_for_flag(self, WAIT_RING, &reply->done);
	return reply->result;
}

static struct reply *take_in_order(struct carrier *c, unsigned *length)
{
	struct reply *newest = EXCHANGE(&c->batch.newest, NULL, acquire), *oldest = NULL;

	for (struct reply *next; newest; newest = next, ++*length) {
		next = newest->next;
		newest->next = oldest;
		oldest = newest;
	}
	return oldest;
}

static void send_one_by_one(struct reply *reply)
{
	for (; reply; reply = reply->next)
		reply->result = reply->message ?
					sys(SYS_sendmsg, reply->fd, reply->message, QUIET_SEND) :
					sys(SYS_sendto, reply->fd, reply->buffer, reply->length,
					    QUIET_SEND);
}

/* Returns how many were sent. */
static unsigned hand_back(struct reply *reply)
{
	unsigned sent = 0;

	for (struct reply *next; reply; reply = next) {
		struct thread *t = reply->thread;

		next = reply->next;
		sent += reply->result != BATCH_DECLINED;
		STORE(&reply->done, true, release);
		thread_wake_in_turn(t);
	}
	return sent;
}

static int size_that_pays(struct carrier *c)
{
	bool has_waited_in_vain =
		carrier_has_work(c) && clock_ticks() - c->batch.began_at < GATHERING_TICKS;

	return has_waited_in_vain ? SMALLEST_AFTER_GAP : SMALLEST_BATCH;
}

/* Batches stay small where requests are long or few, or where threads reply under one lock. */
static void judge(struct carrier *c, int surplus)
{
	uint64_t now = clock_ticks();

	if (!c->batch.judged.batches++)
		c->batch.judged.since = now;
	c->batch.judged.surplus += surplus;
	if (c->batch.judged.batches < BATCHES_JUDGED && now - c->batch.judged.since < JUDGED_TICKS)
		return;
	if (c->batch.judged.surplus < 0)
		STORE(&c->batch.paused_until, now + PAUSE_TICKS, relaxed);
	c->batch.judged.batches = c->batch.judged.surplus = 0;
}

void batch_flush(struct carrier *c)
{
	struct kthread *self = kthread_self();
	unsigned length = 0;
	struct reply *batch = take_in_order(c, &length);

	/* Another kernel thread may lack the threads' rights, or have them to spare. */
	if (self->carrier != c || LOAD(&process_serves_pages, seq_cst)) {
		hand_back(batch);
		return;
	}
	const int needed = size_that_pays(c);

	carrier_expose(self);
	if (length < SMALLEST_FOR_RING || !ring_send(self, batch))
		send_one_by_one(batch);
	carrier_cover(self);
	unsigned sent = hand_back(batch);

	counters_add(&self->counters, COUNT_BATCHED_REPLIES, sent);
	if (unlikely(!self->carrier)) /* the next holder looks for work afresh */
		supply_stand_down(self);
	judge(c, (int)sent - needed);
}
