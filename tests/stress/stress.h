/* stress.h - what the generator and its scenarios share. A scenario runs on a thread of its own,
 * starts more, checks its invariant, and leaves nothing behind. */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

struct random {
	uint64_t state;
};

static inline uint64_t random_next(struct random *random)
{
	uint64_t mixed = random->state += 0x9e3779b97f4a7c15UL;

	mixed = (mixed ^ mixed >> 31) * 0xd6e8feb86659fd93UL;
	return mixed ^ mixed >> 32;
}

static inline int random_below(struct random *random, int limit)
{
	return (int)(random_next(random) % (unsigned)limit);
}

static inline struct random random_split(struct random *random)
{
	return (struct random){ random_next(random) };
}

__attribute__((noreturn)) void fail(const char *file, int line, const char *what);

#define REQUIRE(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))

bool waited_for_room(void);
/* The result of a call that makes descriptors. It is tried until the table has room. */
#define WITH_ROOM(call)                                             \
	({                                                          \
		int result_;                                        \
		while ((result_ = (call)) < 0 && waited_for_room()) \
			continue;                                   \
		if (result_ < 0)                                    \
			fail(__FILE__, __LINE__, #call);            \
		result_;                                            \
	})

/* Its handler does nothing, and restarts nothing. */
enum { NUISANCE_SIGNAL = SIGUSR1 };

pthread_t start(void *(*function)(void *), void *argument);
void *join(pthread_t thread);
/* Yields, sleeps, computes or does nothing. Signals may cut it short. */
void dawdle(struct random *random);
struct timespec soon(clockid_t clock, struct random *random);
int open_scratch_file(void);

/* Around a round. */
void full_table_begin(struct random *random);
void full_table_end(void);

void scenario_locks(struct random *random);
void scenario_queue(struct random *random);
void scenario_registers(struct random *random);
void scenario_stream(struct random *random);
void scenario_shared_pipe(struct random *random);
void scenario_close(struct random *random);
void scenario_file(struct random *random);
void scenario_signals(struct random *random);
void scenario_cancel(struct random *random);
void scenario_fork(struct random *random);
void scenario_settings(struct random *random);
void scenario_shared_lock(struct random *random);
void scenario_passing(struct random *random);
void scenario_record_lock(struct random *random);
