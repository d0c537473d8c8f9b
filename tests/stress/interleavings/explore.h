/* explore.h - runs a scenario under every schedule that has at most so many preemptions.
 * Actors stand for kernel threads. Memory is sequentially consistent, so this finds faults of
 * logic, not missing barriers. */
#pragma once

#include <stdbool.h>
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
};

/* Returns the number of schedules. Exits with status 1 at the first that fails. */
unsigned long explore(const struct scenario *scenario);
/* `cpu` is the actor's GS base. */
void explore_add(void (*actor)(void *cpu), void *cpu);
void explore_require(bool holds, const char *what);

__attribute__((noreturn)) void explore_exit(void);
void explore_step(void);
/* Waits for some other actor to take a step. */
void explore_spin(void);
void explore_sleep(_Atomic uint32_t *word, uint32_t value, const struct timespec *deadline);
void explore_wake(_Atomic uint32_t *word);
int64_t explore_now(void);
void explore_pass_time(int64_t span);
