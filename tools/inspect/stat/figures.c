#include "stat/figures.h"

static const struct snapshot beginning;

static json_t *gauges_json(const struct snapshot *now)
{
	return json_pack("{so so so so so so so}", "threads", count_json(now->threads), "ready",
			 count_json(now->queued), "carriers", count_json(now->shared_carriers),
			 "promoted", count_json(now->promoted), "pool_threads",
			 count_json(now->pool_threads), "kernel_threads",
			 count_json(now->kernel_threads), "leased", count_json(now->leased));
}

static json_t *group_in(json_t *groups, const char *name)
{
	if (!json_object_get(groups, name))
		put(groups, name, json_object());
	return json_object_get(groups, name);
}

static json_t *counters_json(const struct layout *layout, const struct snapshot *now,
			     const struct snapshot *before)
{
	json_t *groups = json_object();

	for (unsigned i = 0; i < layout->counter_count; i++)
		put(group_in(groups, layout->counters[i].group), layout->counters[i].key,
		    count_json(now->counters[i] - before->counters[i]));
	for (unsigned i = 0; i < MAX_REASONS; i++)
		if (layout_can_resume_from(layout, i))
			put(group_in(groups, "switches"), layout->reasons[i],
			    count_json(now->switches[i] - before->switches[i]));
	put(group_in(groups, "sites"), "traps", count_json(now->traps - before->traps));
	return groups;
}

static uint64_t earlier_cpu_ns(const struct snapshot *before, const struct carrier_view *c)
{
	for (unsigned i = 0; i < before->shared_carriers; i++) {
		const struct carrier_view *old =
			&g_array_index(before->carriers, struct carrier_view, i);

		if (old->index == c->index)
			return MIN(old->cpu_ns, c->cpu_ns);
	}
	/* A carrier that is between two holders is missing from a snapshot. */
	return before->shared_carriers ? c->cpu_ns : 0;
}

static void put_carriers(json_t *figures, const struct snapshot *now, const struct snapshot *before)
{
	json_t *lengths = json_array(), *times = json_array();

	for (unsigned i = 0; i < now->shared_carriers; i++) {
		const struct carrier_view *c =
			&g_array_index(now->carriers, struct carrier_view, i);

		json_array_append_new(lengths, count_json(c->queued));
		json_array_append_new(times, count_json(c->cpu_ns - earlier_cpu_ns(before, c)));
	}
	put(figures, "queues", lengths);
	put(figures, "carrier_cpu_ns", times);
}

json_t *figures_of(const struct member *member, const struct snapshot *before,
		   struct distribution *latency)
{
	const struct snapshot *now = member->now;
	const struct layout *layout = &member->target->layout;

	before = before ?: &beginning;
	json_t *figures = json_pack(
		"{si so ss? ss ss? sb sb ss? so so so}", "pid", member->target->pid, "name",
		name_json(member->name), "cgroup", NULL, "state", snapshot_state(now), "fallback",
		now->fallback, "active", now->active, "multiplexing", snapshot_multiplexes(now),
		"policy", now->policy, "now", gauges_json(now), "holders",
		holders_json(layout, now->holders), "counters", counters_json(layout, now, before));

	if (member->cgroup)
		put(figures, "cgroup", text_json(member->cgroup));
	put_carriers(figures, now, before);
	*latency = now->latency;
	distribution_subtract(latency, &before->latency);
	return figures;
}

/* By name, since the members may run different builds. */
static void add_counts(json_t *sums, json_t *counts)
{
	const char *key;
	json_t *value;

	json_object_foreach(counts, key, value)
	{
		if (json_is_object(value))
			add_counts(group_in(sums, key), value);
		else
			put(sums, key, count_json(count_in(sums, key) + json_integer_value(value)));
	}
}

static bool has_same(json_t *one, json_t *other, const char *key)
{
	return json_equal(json_object_get(one, key), json_object_get(other, key));
}

static void add_holders(json_t *sums, json_t *holders)
{
	for (size_t i = 0; i < json_array_size(holders); i++) {
		json_t *more = json_array_get(holders, i), *sum;
		size_t at = 0;

		while ((sum = json_array_get(sums, at++)) &&
		       !(has_same(sum, more, "reason") && has_same(sum, more, "call")))
			continue;
		if (!sum) {
			json_array_append_new(sums, json_copy(more));
			continue;
		}
		put(sum, "threads",
		    count_json(count_in(sum, "threads") + count_in(more, "threads")));
		put(sum, "inherited",
		    count_json(count_in(sum, "inherited") + count_in(more, "inherited")));
	}
}

static void add_member(json_t *all, json_t *figures)
{
	bool is_first_active = json_is_true(json_object_get(figures, "active")) &&
			       json_is_false(json_object_get(all, "active"));

	if (is_first_active || !json_array_size(json_object_get(all, "processes")))
		json_object_set(all, "policy", json_object_get(figures, "policy"));
	if (is_first_active) {
		put(all, "active", json_true());
		put(all, "multiplexing", json_true());
	}
	add_counts(group_in(all, "now"), json_object_get(figures, "now"));
	add_counts(group_in(all, "counters"), json_object_get(figures, "counters"));
	add_holders(json_object_get(all, "holders"), json_object_get(figures, "holders"));
	json_array_extend(json_object_get(all, "queues"), json_object_get(figures, "queues"));
	json_array_extend(json_object_get(all, "carrier_cpu_ns"),
			  json_object_get(figures, "carrier_cpu_ns"));
	json_object_del(figures, "counters");
	json_array_append_new(json_object_get(all, "processes"), figures);
}

json_t *figures_of_service(const struct service *service, int64_t interval,
			   struct distribution *latency)
{
	const char *cgroup = service_cgroup(service);
	json_t *all = json_pack(
		"{so so sb sb sn so s{} s[] s[] s[] s{} s[] si si}", "pid",
		service->root ? json_integer(service->root) : json_null(), "cgroup",
		cgroup ? text_json(cgroup) : json_null(), "active", false, "multiplexing", false,
		"policy", "interval_ns", interval ? count_json(interval) : json_null(), "now",
		"queues", "carrier_cpu_ns", "holders", "counters", "processes", "without_weft",
		service->without_weft, "unreadable", service->unreadable);

	*latency = (struct distribution){ 0 };
	for (unsigned i = 0; i < service->members->len; i++) {
		const struct member *member = service->members->pdata[i];
		struct distribution own;

		add_member(all, figures_of(member, interval ? member->before : NULL, &own));
		distribution_add(latency, &own);
	}
	json_t *now = json_object_get(all, "now");

	if (holders_are_most(count_in(now, "promoted") + count_in(now, "leased"),
			     count_in(now, "threads")))
		put(all, "multiplexing", json_false());
	put(all, "latency", distribution_json(latency));
	return all;
}
