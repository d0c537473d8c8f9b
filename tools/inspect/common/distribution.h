/* distribution.h - a histogram of nanoseconds, and its percentiles. */
#pragma once

#include "base/histogram.h"
#include "common/output.h"

struct distribution {
	uint64_t buckets[HISTOGRAM_BUCKETS];
	uint64_t total_ns;
	uint64_t max_ns; /* 0 if only the buckets know */
};

uint64_t distribution_count(const struct distribution *d);
/* 0 if it is empty. */
uint64_t distribution_quantile(const struct distribution *d, double share);
void distribution_add(struct distribution *d, const struct distribution *more);
void distribution_subtract(struct distribution *d, const struct distribution *earlier);
/* count, mean_ns, p50_ns, p90_ns, p99_ns, max_ns and histogram. */
json_t *distribution_json(const struct distribution *d);
/* "count=7 p50=1.2us p90=... p99=... max=..." */
struct label distribution_summary(const struct distribution *d);
/* A bar for each power of two. */
void distribution_print(const struct distribution *d);
