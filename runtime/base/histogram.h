/* histogram.h - the buckets of every latency histogram: eight to each power of two, so that a
 * bucket's middle is within 7% of any value in it. The tools and eBPF programs share this file. */
#pragma once

enum {
	HISTOGRAM_STEP_BITS = 3,
	HISTOGRAM_STEPS = 1 << HISTOGRAM_STEP_BITS,
	HISTOGRAM_BUCKETS = 40 * HISTOGRAM_STEPS, /* in nanoseconds, up to an hour */
};

static inline unsigned histogram_bucket(unsigned long long value)
{
	unsigned shift = 0;

	/* eBPF has no instruction that counts leading zeros. */
	for (unsigned step = 32; step; step /= 2)
		if (value >> (shift + step) >= HISTOGRAM_STEPS)
			shift += step;
	unsigned bucket = shift * HISTOGRAM_STEPS + (unsigned)(value >> shift);

	return bucket < HISTOGRAM_BUCKETS ? bucket : HISTOGRAM_BUCKETS - 1;
}

/* The lowest value in a bucket. */
static inline unsigned long long histogram_floor(unsigned bucket)
{
	if (bucket < HISTOGRAM_STEPS)
		return bucket;
	return (unsigned long long)(HISTOGRAM_STEPS + bucket % HISTOGRAM_STEPS)
	       << (bucket / HISTOGRAM_STEPS - 1);
}
