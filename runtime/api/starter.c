#include "api/starter.h"

#include "api/choice.h"
#include "api/host/traits.h"

struct request {
	struct link link;
	struct choice answered;
	struct role *role;
	size_t stack_size;
};

static PER_ACTIVATION struct {
	struct mutex lock;
	bool exists;
	size_t threads; /* that have been asked for, and have not ended */
	struct list requests, sleepers;
} starter;

PER_ACTIVATION _Atomic bool starter_is_makeshift; /* changes under the lock */

static void unlock_and_call_starter(void)
{
	struct list claimed = { 0 };

	offers_claim_all(&starter.sleepers, &claimed);
	mutex_unlock(&starter.lock);
	offers_finish_all(&claimed, 0);
}

static void *count_out(void)
{
	mutex_lock(&starter.lock);
	if (--starter.threads)
		mutex_unlock(&starter.lock);
	else
		unlock_and_call_starter();
	return NULL;
}

static void *play_in_earnest(void *role)
{
	((struct role *)role)->play(role, false);
	return count_out();
}

static void *play_as_makeshift(void *role)
{
	((struct role *)role)->play(role, true);
	return count_out();
}

static int start_here(struct role *role, size_t stack_size, bool is_makeshift)
{
	int error = program_start_thread(is_makeshift ? play_as_makeshift : play_in_earnest, role,
					 stack_size);

	if (error)
		count_out();
	return error;
}

static void *serve(void *is_makeshift)
{
	static const char name[THREAD_NAME_BYTES] = "weft-starter";

	program_set_name(name);
	for (;;) {
		mutex_lock(&starter.lock);
		struct request *request = LIST_ENTRY(starter.requests.first, struct request, link);

		if (is_makeshift && !LOAD(&starter_is_makeshift, relaxed))
			break;
		if (!starter.threads) {
			starter.exists = false;
			break;
		}
		if (!request) {
			offer_and_wait(&starter.lock, &starter.sleepers, NULL, WAIT_IDLE_WORKER,
				       NEVER);
			continue;
		}
		list_remove(&starter.requests, &request->link);
		mutex_unlock(&starter.lock);
		choice_finish(&request->answered, NULL,
			      start_here(request->role, request->stack_size, is_makeshift));
	}
	mutex_unlock(&starter.lock);
	return NULL;
}

/* The main thread's state counts as the process's. */
static bool is_main_thread(void)
{
	return arch_active ? program_thread() == main_thread : sys(SYS_gettid) == sys(SYS_getpid);
}

/* While weft is dormant this is a guess, since only some state can be compared. */
static bool seems_ordinary(void)
{
	if (is_main_thread())
		return true;
	if (arch_active)
		return !program_has_own_state();
	return traits_scheduling_digest(0) == traits_scheduling_digest((int)sys(SYS_getpid));
}

static int found_locked(bool is_ordinary)
{
	ASSERT_MUTEX_HELD(&starter.lock);
	if (starter.exists && !(is_ordinary && LOAD(&starter_is_makeshift, relaxed)))
		return 0;
	int error = program_start_thread(serve, is_ordinary ? NULL : &starter, DEFAULT_STACK_BYTES);

	if (!error) {
		starter.exists = true;
		STORE(&starter_is_makeshift, !is_ordinary, relaxed);
	}
	return error;
}

void starter_review(void)
{
	if (!seems_ordinary())
		return;
	mutex_lock(&starter.lock);
	found_locked(true);
	unlock_and_call_starter();
}

int starter_start(struct role *role, size_t stack_size)
{
	struct request request = { .answered.thread = choice_thread(),
				   .role = role,
				   .stack_size = stack_size };
	bool is_ordinary = seems_ordinary();
	bool asks = !is_ordinary || (!arch_active && !is_main_thread());

	mutex_lock(&starter.lock);
	int error = found_locked(is_ordinary);

	starter.threads += !error;
	if (error || !asks) {
		mutex_unlock(&starter.lock);
		return error ? error : start_here(role, stack_size, false);
	}
	list_append(&starter.requests, &request.link);
	unlock_and_call_starter();
	return choice_await(&request.answered, WAIT_TASK | UNCANCELLABLE, NEVER);
}
