/* survey.h - one look at all of a process, with rates since the look before. */
#pragma once

#include "process/jobs.h"

/* Kept small: there may be a million. */
struct thread_row {
	pid_t id;
	uint32_t place;
	uint8_t activity : 7, leased : 1, reason;
	uint16_t call;
	float cpu_share;
	char name[NAME_BYTES];
	uint64_t first_argument, cpu_ns, for_ns;
};

struct carrier_row {
	pid_t tid, running; /* 0 if it is idle */
	int node;
	uint32_t index, queued;
	uint64_t cpu_ns;
	double load;
};

struct survey {
	struct snapshot *snapshot;
	GArray *threads, *carriers;
	GPtrArray *jobs;
	uint64_t by_activity[PARKED + 1];
	uint64_t leased_in_calls;   /* these wait, as a rule, and hold no carrier */
	double rates[MAX_COUNTERS]; /* per second */
	struct distribution latency;
};

/* `before` is NULL at first. Returns NULL if the process has gone. */
struct survey *survey_take(struct target *target, const struct survey *before);
void survey_free(struct survey *survey);
