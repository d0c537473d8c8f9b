#include "process/holders.h"

void holders_add(GArray *all, struct cause cause)
{
	unsigned at = 0;

	while (at < all->len && !cause_equals(g_array_index(all, struct holders, at).cause, cause))
		at++;
	if (at == all->len)
		g_array_append_vals(all, &(struct holders){ .cause = cause }, 1);
	struct holders *list = (struct holders *)all->data, some = list[at];

	some.threads++;
	some.inherited += cause.inherited;
	for (; at && list[at - 1].threads < some.threads; at--)
		list[at] = list[at - 1];
	list[at] = some;
}

static const struct counter_place *counter_of(const struct layout *layout,
					      const struct holders *some)
{
	static const struct counter_place unknown = { .key = "other" };
	unsigned reason = some->cause.reason;

	return reason && reason < layout->counter_count ? &layout->counters[reason] : &unknown;
}

const char *holders_reason(const struct layout *layout, const struct holders *some)
{
	return counter_of(layout, some)->key;
}

bool holders_are_leased(const struct layout *layout, const struct holders *some)
{
	return strcmp(counter_of(layout, some)->group, "promotions") != 0;
}

char *holders_text(const struct layout *layout, const struct holders *some)
{
	char buffer[CAUSE_CALL_BYTES];
	const char *reason = holders_reason(layout, some);
	const char *call = cause_call_name(some->cause, reason, buffer);

	return g_strconcat(reason, call ? ", since " : NULL, call, NULL);
}

json_t *holders_json(const struct layout *layout, const GArray *all)
{
	json_t *array = json_array();

	for (unsigned i = 0; i < all->len; i++) {
		const struct holders *some = &g_array_index(all, struct holders, i);
		const char *reason = holders_reason(layout, some);
		char buffer[CAUSE_CALL_BYTES];

		json_array_append_new(
			array,
			json_pack("{so ss ss ss? so}", "threads", count_json(some->threads), "kind",
				  holders_are_leased(layout, some) ? "leased" : "promoted",
				  "reason", reason, "call",
				  cause_call_name(some->cause, reason, buffer), "inherited",
				  count_json(some->inherited)));
	}
	return array;
}
