#include "syscall/net/brief_call.h"

#include "syscall/call/call.h"

/* A crowd takes turns, so that it needs few kernel threads. A call that goes on working for longer
 * than a turn, on a slow disk perhaps, no longer holds up the others. */
enum { MOST_TURNS = 24 };
#define LONGEST_TURN (10 * MILLISECOND)

struct turn {
	struct pool_call call;
	struct brief_call *brief;
	struct thread *thread;
	struct link link;
	int64_t ends_at; /* 0 until the call is seen to have begun */
	_Atomic bool held;
};

static PER_ACTIVATION struct {
	LOCK(turns) lock;
	struct list waiting;
	unsigned taken;
} turns;

static void set_busy(struct brief_call *brief, bool busy)
{
	readiness_set_busy(&brief->end->waiter, busy);
	if (brief->other)
		readiness_set_busy(&brief->other->waiter, busy);
}

static void take_turn(struct turn *turn)
{
	lock(&turns.lock);
	bool is_free = turns.taken < MOST_TURNS;

	STORE(&turn->held, is_free, relaxed);
	if (is_free)
		turns.taken++;
	else
		list_append(&turns.waiting, &turn->link);
	unlock(&turns.lock);
	if (is_free)
		return;
	set_busy(turn->brief, false);
	wait_for_flag(turn->thread, WAIT_POOL, &turn->held);
	set_busy(turn->brief, true);
}

static void end_turn(struct turn *turn)
{
	if (!EXCHANGE(&turn->held, false, relaxed))
		return;
	lock(&turns.lock);
	struct turn *next = LIST_ENTRY(turns.waiting.first, struct turn, link);

	if (next)
		list_remove(&turns.waiting, &next->link);
	else
		turns.taken--;
	unlock(&turns.lock);
	if (!next)
		return;
	struct thread *thread = next->thread; /* `next` may vanish once it is held */

	STORE(&next->held, true, release);
	thread_wake_in_turn(thread);
}

static bool stalls(struct pool_call *call)
{
	struct turn *turn = CONTAINER_OF(call, struct turn, call);
	struct brief_call *brief = turn->brief;

	if (!brief->stalls || brief->stalls(brief->end))
		return true;
	if (!turn->ends_at) {
		turn->ends_at = clock_now() + LONGEST_TURN;
	} else if (clock_now() >= turn->ends_at) {
		end_turn(turn);
		set_busy(brief, false); /* the kernel holds the files by now */
	}
	return false;
}

long brief_call(struct brief_call *brief)
{
	long args[6], result;
	struct turn turn = {
		.call = { .number = brief->number, .args = args, .stalls = stalls },
		.brief = brief,
		.thread = brief->end->waiter.thread,
	};

	memcpy(args, brief->args, sizeof(args));
	take_turn(&turn);
	do {
		args[brief->end_index] = io_call_fd(brief->end);
		if (brief->other)
			args[brief->other_index] = io_call_fd(brief->other);
		result = pool_make_call(turn.thread, &turn.call);
		set_busy(brief, true);
	} while (result == -ERESTARTNOINTR && turn.call.cut);
	end_turn(&turn);
	/* The kernel may have chosen the worker for a signal that another kernel thread took. */
	brief->cut = turn.call.cut || (result == -EINTR && !thread_interrupted(turn.thread) &&
				       !thread_cancelled(turn.thread));
	if (result == POOL_DECLINED)
		return ATTEMPT_IMPOSSIBLE;
	return brief->cut && (result == -EINTR || result == -ERESTARTSYS) ? -EAGAIN : result;
}
