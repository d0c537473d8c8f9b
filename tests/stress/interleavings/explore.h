/* explore.h - runs a scenario under every schedule that has at most so many preemptions.
 * Actors stand for kernel threads, each on a CPU with a store buffer. At so many of the
 * preemptions, the *delays*, some of the actor's latest atomic stores stay in that buffer while
 * others run. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

struct scenario {
	const char *name;
	unsigned preemptions;
	/* Resets all state, and adds the actors. */
	void (*set_up)(void);
	/* Runs when no actor can go on, and time has passed every deadline up to `horizon`. */
	void (*check)(void);
	int64_t horizon;
	unsigned delays;
};

/* Returns the number of schedules. Exits with status 1 at the first that fails. */
unsigned long explore(const struct scenario *scenario);
/* `cpu` is the actor's GS base. */
void explore_add(void (*actor)(void *cpu), void *cpu);
void explore_require(bool holds, const char *what);

__attribute__((noreturn)) void explore_exit(void);
/* Each of these comes before its operation, and is a point at which the actor may be preempted. The
 * first is for a locked instruction or a syscall, which empties the store buffer. */
void explore_step(void);
void explore_load(bool may_preempt);
void explore_store(void *at, size_t size, bool may_preempt);
/* These are no such points. They empty the actor's store buffer, and every actor's. */
void explore_fence(void);
void explore_fence_all(void);
/* Waits for some other actor to take a step. */
void explore_spin(void);
void explore_sleep(_Atomic uint32_t *word, uint32_t value, const struct timespec *deadline);
void explore_wake(_Atomic uint32_t *word);
int64_t explore_now(void);
void explore_pass_time(int64_t span);
