/* verdict.h - whether weft helps a process that runs under it, and what to change. */
#pragma once

#include "advice/comparison.h"
#include "advice/traps.h"

struct evidence {
	struct target *target;
	struct snapshot *now;
	struct window window;
	GArray *sites; /* of struct trap_site */
	double switch_ns;
	const struct comparison *comparison; /* NULL unless it was asked for */
};

struct verdict {
	const char *word; /* "yes", "no", "hardly" or "unknown" */
	char *why;
	GPtrArray *changes; /* of sentences */
};

/* Estimates, as shares of the CPU time that the process would use without weft, and does use. */
double evidence_saved_share(const struct evidence *evidence);
double evidence_trap_share(const struct evidence *evidence);
/* Of the time, for an average carrier. */
double evidence_starved_share(const struct evidence *evidence);
struct verdict verdict_reach(const struct evidence *evidence);
