#include "common/distribution.h"

enum { BAR_WIDTH = 40, POWERS = 64 };

uint64_t distribution_count(const struct distribution *d)
{
	uint64_t count = 0;

	for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
		count += d->buckets[i];
	return count;
}

uint64_t distribution_quantile(const struct distribution *d, double share)
{
	double rank = share * (double)distribution_count(d);
	uint64_t below = 0;

	if (share >= 1 && d->max_ns)
		return d->max_ns;
	for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++) {
		uint64_t middle = (histogram_floor(i) + histogram_floor(i + 1)) / 2;

		below += d->buckets[i];
		if (below && (double)below >= rank)
			return d->max_ns ? MIN(middle, d->max_ns) : middle;
	}
	return 0;
}

void distribution_add(struct distribution *d, const struct distribution *more)
{
	for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
		d->buckets[i] += more->buckets[i];
	d->total_ns += more->total_ns;
	d->max_ns = MAX(d->max_ns, more->max_ns);
}

void distribution_subtract(struct distribution *d, const struct distribution *earlier)
{
	for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
		d->buckets[i] -= earlier->buckets[i];
	d->total_ns -= earlier->total_ns;
}

json_t *distribution_json(const struct distribution *d)
{
	uint64_t count = distribution_count(d);
	json_t *object = json_object(), *histogram = json_array();

	put(object, "count", count_json(count));
	put(object, "mean_ns", count_json(d->total_ns / MAX(count, 1)));
	put(object, "p50_ns", count_json(distribution_quantile(d, 0.5)));
	put(object, "p90_ns", count_json(distribution_quantile(d, 0.9)));
	put(object, "p99_ns", count_json(distribution_quantile(d, 0.99)));
	put(object, "max_ns", count_json(distribution_quantile(d, 1)));
	for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
		if (d->buckets[i])
			json_array_append_new(histogram,
					      json_pack("{so so so}", "from_ns",
							count_json(histogram_floor(i)), "below_ns",
							count_json(histogram_floor(i + 1)), "count",
							count_json(d->buckets[i])));
	put(object, "histogram", histogram);
	return object;
}

static struct label quantile_text(const struct distribution *d, double share)
{
	return duration_text((double)distribution_quantile(d, share));
}

struct label distribution_summary(const struct distribution *d)
{
	struct label label;

	g_snprintf(label.text, sizeof(label.text), "count=%lu p50=%s p90=%s p99=%s max=%s",
		   distribution_count(d), quantile_text(d, 0.5).text, quantile_text(d, 0.9).text,
		   quantile_text(d, 0.99).text, quantile_text(d, 1).text);
	return label;
}

void distribution_print(const struct distribution *d)
{
	uint64_t counts[POWERS] = { 0 }, most = 0;
	unsigned first = POWERS, last = 0;

	for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++) {
		unsigned power = g_bit_storage(histogram_floor(i)) - 1;

		if (!d->buckets[i])
			continue;
		counts[power] += d->buckets[i];
		most = MAX(most, counts[power]);
		first = MIN(first, power);
		last = power;
	}
	if (!most)
		return;
	printf("%24s : %-9s distribution\n", "nsecs", "count");
	for (unsigned power = first; power <= last; power++) {
		g_autofree char *bar = g_strnfill(counts[power] * BAR_WIDTH / most, '*');

		printf("%10lu -> %-10lu : %-9lu |%-*s|\n", power ? 1UL << power : 0,
		       (2UL << power) - 1, counts[power], BAR_WIDTH, bar);
	}
}
