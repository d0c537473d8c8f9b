#include "sched/kernel/limits.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include "base/memory.h"
#include "base/options.h"
#include "base/text.h"
#include "numa/machine.h"
#include "sched/kernel/keeper.h"
#include "sched/kernel/supply.h"
#include "stack/stacks.h"

enum { FIRST_CGROUP_REVIEW = 16, MOST_RESERVED = 64 };

#define REVIEW_TICKS clock_ticks_in(100 * MILLISECOND)
#define CGROUP_REVIEW_TICKS clock_ticks_in(3 * SECOND)
#define LARGEST_FRAME (1024 * MIB)

static PER_ACTIVATION struct {
	_Atomic unsigned most_threads, most_tasks;
	_Atomic unsigned review_above, cgroup_review_above; /* counts of threads */
	_Atomic uint64_t reviewed_at, cgroup_reviewed_at;
	_Atomic bool tight;
	_Atomic bool exceeded; /* so even a vacancy may be one too many */
	LOCK(limits) lock;     /* for the rest, and for writing the above */
	struct machine_rules rules;
	bool locks_memory;
} limits CACHE_ALIGNED;

static bool is_limited(int resource)
{
	struct rlimit limit;

	return !sys(SYS_prlimit64, 0, resource, NULL, &limit) && limit.rlim_cur != RLIM_INFINITY;
}

static void give_back_idle(void)
{
	if (LOAD(&limits.tight, relaxed))
		supply_drain();
	stacks_flush();
	threads_shrink();
}

/* The count comes down only with time, or threads that come and go would keep crossing it. */
static void plan_review(_Atomic unsigned *above, _Atomic uint64_t *reviewed_at, uint64_t span,
			unsigned count)
{
	uint64_t now = clock_ticks();
	bool is_recent = now - LOAD(reviewed_at, relaxed) < span;

	STORE(above, MAX(count, is_recent ? LOAD(above, relaxed) : 0), relaxed);
	STORE(reviewed_at, now, relaxed);
}

/* Returns true if address space has just become tight. */
static bool read_limits(void)
{
	lock(&limits.lock);
	struct thread_limit limit = machine_thread_limit(&limits.rules, options.max_threads);
	bool tight = limits.locks_memory || limits.rules.strict_overcommit ||
		     is_limited(RLIMIT_AS) || is_limited(RLIMIT_DATA);
	bool was_tight = EXCHANGE(&limits.tight, tight, relaxed);
	unsigned was_most = EXCHANGE(&limits.most_threads, limit.most, relaxed);

	STORE(&limits.most_tasks,
	      options.max_threads ? machine_thread_limit(&limits.rules, 0).most : limit.most,
	      relaxed);
	STORE(&limits.exceeded, thread_count() > limit.most, relaxed);
	plan_review(&limits.review_above, &limits.reviewed_at, REVIEW_TICKS,
		    thread_count() + thread_count() / 8);
	if (tight != was_tight) {
		stacks_set_closed(tight);
		threads_set_frugal(tight);
	}
	if (tight)
		threads_close_vacancies();
	unlock(&limits.lock);
	if (options.verbose && limit.source && limit.most != was_most)
		say("at most %u threads, from %s", limit.most, limit.source);
	return tight && !was_tight;
}

unsigned limits_most_tasks(void)
{
	return LOAD(&limits.tight, relaxed) ? 0 : LOAD(&limits.most_tasks, relaxed);
}

void limits_review(void)
{
	if (read_limits())
		give_back_idle();
}

static long read_pids_max(void *unused __attribute__((unused)))
{
	return machine_pids_max("");
}

/* On the keeper, whose descriptors the program cannot see. After a chroot the last value holds. */
static void review_cgroup(void)
{
	long pids_max = keeper_run(read_pids_max, NULL);

	lock(&limits.lock);
	if (pids_max >= 0)
		limits.rules.pids_max = pids_max;
	plan_review(&limits.cgroup_review_above, &limits.cgroup_reviewed_at, CGROUP_REVIEW_TICKS,
		    MAX(2 * thread_count(), FIRST_CGROUP_REVIEW));
	unlock(&limits.lock);
}

static bool has_pids_max(void)
{
	lock(&limits.lock);
	bool has = limits.rules.pids_max;

	unlock(&limits.lock);
	return has;
}

static bool locks_new_memory(void)
{
	void *page = pages_map_lasting(PAGE_BYTES);
	bool locked = !page || sys(SYS_madvise, page, PAGE_BYTES, MADV_DONTNEED);

	if (page)
		pages_unmap_lasting(page, PAGE_BYTES);
	return locked;
}

void limits_import(void)
{
	machine_read_rules(&limits.rules, "");
	stacks_set_most_mappings(limits.rules.most_mappings);
	limits.locks_memory = locks_new_memory();
	if (limits.locks_memory && is_limited(RLIMIT_MEMLOCK))
		pages_unlock_tables();
	STORE(&limits.cgroup_review_above, FIRST_CGROUP_REVIEW, relaxed);
	STORE(&limits.cgroup_reviewed_at, clock_ticks(), relaxed);
	read_limits();
}

static unsigned count_exactly(void)
{
	lock(&limits.lock);
	threads_close_vacancies();
	unsigned threads = thread_count();

	unlock(&limits.lock);
	return threads;
}

bool limits_allow_thread(bool adds_to_count)
{
	uint64_t now = clock_ticks();
	bool is_recent = now < LOAD(&limits.reviewed_at, relaxed) + REVIEW_TICKS;

	if (likely(!adds_to_count && is_recent && !LOAD(&limits.exceeded, relaxed)))
		return true;
	unsigned threads = thread_count();

	if (unlikely(threads > LOAD(&limits.most_threads, relaxed)))
		threads = count_exactly();
	bool fits = threads <= LOAD(&limits.most_threads, relaxed);

	if (likely(fits && threads <= LOAD(&limits.review_above, relaxed) && is_recent))
		return true;
	if ((!fits && has_pids_max()) || threads > LOAD(&limits.cgroup_review_above, relaxed) ||
	    now > LOAD(&limits.cgroup_reviewed_at, relaxed) + CGROUP_REVIEW_TICKS)
		review_cgroup();
	limits_review();
	unsigned most = LOAD(&limits.most_threads, relaxed);

	return threads <= most || count_exactly() <= most;
}

/* Under any higher limit a reserve would take room that the program can use. */
static bool leaves_no_room(uint64_t most)
{
	unsigned tasks = 0;

	for (struct kthread *k = kthread_first(); k; k = k->next)
		tasks += LOAD(&k->tid, relaxed) && LOAD(&k->role, relaxed) != KTHREAD_POOL;
	return most <= tasks;
}

void limits_precede_task_limit(uint64_t most)
{
	if (!leaves_no_room(most) || LOAD(&limits.tight, relaxed))
		return;
	supply_set_reserve(MIN(threads_alive() - 1, MOST_RESERVED));
}

void limits_follow_task_limit(void)
{
	struct rlimit limit;

	if (!supply_has_reserve() || sys(SYS_prlimit64, 0, RLIMIT_NPROC, NULL, &limit) ||
	    leaves_no_room(limit.rlim_cur))
		return;
	supply_set_reserve(0);
}

void limits_note_locking(void)
{
	lock(&limits.lock);
	limits.locks_memory = true;
	unlock(&limits.lock);
	limits_reclaim();
}

bool limits_locks_memory(void)
{
	lock(&limits.lock);
	bool is_locked = limits.locks_memory;

	unlock(&limits.lock);
	return is_locked;
}

void limits_reclaim(void)
{
	read_limits();
	give_back_idle();
}

bool limits_explain_fault(struct thread *self, const siginfo_t *fault)
{
	uintptr_t lowest = self->context.sp - RED_ZONE;

	if (fault->si_signo != SIGSEGV || fault->si_code != SEGV_MAPERR || self != main_thread ||
	    (uintptr_t)fault->si_addr - lowest > LARGEST_FRAME || !read_limits())
		return false;
	give_back_idle();
	return true;
}
