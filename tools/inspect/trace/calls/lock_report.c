/* lock_report.c - what the `locks` view says at the end of an interval. */
#include "trace/calls/lock.h"

enum { LOCKS_SHOWN = 5 };

/* One use of a word, with its part of the totals; or all the monitors of a process. */
struct finding {
	const struct lock *lock;
	enum lock_kind kind;
	double count, total_ns;
	uint64_t ongoing, max_ns;
	struct profile *waiters, *holders; /* the holders of an idle one are empty */
};

static bool is_idle(const struct finding *finding)
{
	return finding->kind >= KIND_CONDITION;
}

/* The stacks, made to add up to the time that was measured. */
static struct profile *share_out(const struct lock_use *use, double total_ns)
{
	struct profile *scaled = profile_new();
	g_autoptr(GPtrArray) sites =
		use->sampled_ns ? profile_sites(use->stacks) : g_ptr_array_new();
	g_autoptr(GArray) none = frames_none();

	for (unsigned i = 0; i < sites->len; i++) {
		struct site site = *(struct site *)sites->pdata[i];

		site.ns *= total_ns / use->sampled_ns;
		profile_add(scaled, &site);
	}
	if (!sites->len && total_ns)
		profile_add(scaled, &(struct site){ .frames = none, .ns = total_ns });
	profile_name_late(&scaled);
	return scaled;
}

/* Where no name tells, a lock is a word that is waited for as a mutex is, or passed on like one. */
static enum lock_kind kind_of(const struct lock *lock, const struct lock_use *use)
{
	if (use->kind)
		return use->kind;
	return !lock->has_other_waits ? KIND_MUTEX : lock->is_handed_on ? KIND_FUTEX : KIND_EVENT;
}

static void add_sites(struct profile *all, const struct profile *part, enum section section,
		      char *label)
{
	g_autoptr(GPtrArray) sites = profile_sites(part);

	for (unsigned i = 0; i < sites->len; i++) {
		struct site site = *(struct site *)sites->pdata[i];

		site.section = section;
		site.labels[0] = label;
		profile_add(all, &site);
	}
}

static void clear_finding(void *data)
{
	struct finding *finding = data;

	profile_free(finding->waiters);
	profile_free(finding->holders);
}

/* A monitor has no word of its own: each waiter brings one. `monitors` has indexes, by pid. */
static void keep_finding(GArray *findings, GHashTable *monitors, struct finding *finding)
{
	void *pid = (void *)finding->lock->pid, *index;

	if (finding->kind != KIND_MONITOR ||
	    !g_hash_table_lookup_extended(monitors, pid, NULL, &index)) {
		if (finding->kind == KIND_MONITOR)
			g_hash_table_insert(monitors, pid, GUINT_TO_POINTER(findings->len));
		g_array_append_vals(findings, finding, 1);
		return;
	}
	struct finding *all = &g_array_index(findings, struct finding, GPOINTER_TO_UINT(index));

	all->count += finding->count;
	all->total_ns += finding->total_ns;
	all->ongoing += finding->ongoing;
	all->max_ns = MAX(all->max_ns, finding->max_ns);
	add_sites(all->waiters, finding->waiters, SECTION_WAITED, NULL);
	add_sites(all->holders, finding->holders, SECTION_WAITED, NULL);
	clear_finding(finding);
}

static void add_findings(GArray *findings, GHashTable *monitors, const struct lock *lock)
{
	const struct lock_use *uses[] = { &lock->contended, &lock->idle };
	double sampled_ns = lock->contended.sampled_ns + lock->idle.sampled_ns;
	double sampled_count = lock->contended.sampled_count + lock->idle.sampled_count;

	for (size_t i = 0; lock->count && i < G_N_ELEMENTS(uses); i++) {
		double share = sampled_ns ? uses[i]->sampled_ns / sampled_ns : i == lock->is_idle;
		struct finding finding = {
			.lock = lock,
			.kind = kind_of(lock, uses[i]),
			.count = (double)lock->count *
				 (sampled_ns ? uses[i]->sampled_count / sampled_count : share),
			.total_ns = (double)lock->total_ns * share,
			.ongoing = lock->ongoing,
			.max_ns = lock->max_ns,
		};

		if (!share)
			continue;
		finding.waiters = share_out(uses[i], finding.total_ns);
		finding.holders = is_idle(&finding) ?
					  profile_new() :
					  share_out(&lock->held, (double)lock->held_ns * share);
		keep_finding(findings, monitors, &finding);
	}
}

static int compare_findings(const void *a, const void *b)
{
	const struct finding *one = a, *other = b;

	if (is_idle(one) != is_idle(other))
		return is_idle(one) - is_idle(other);
	return (one->total_ns < other->total_ns) - (one->total_ns > other->total_ns);
}

static char *finding_label(const struct finding *finding)
{
	const char *kind = lock_kind_names[finding->kind];

	if (finding->kind == KIND_MONITOR)
		return g_strdup(kind);
	return finding->lock->variable ? g_strdup_printf("%s %s", kind, finding->lock->variable) :
					 g_strdup_printf("%s 0x%lx", kind, finding->lock->address);
}

static json_t *finding_json(const struct finding *finding)
{
	const struct lock *lock = finding->lock;

	return json_pack(
		"{si so ss? ss so so so so so so}", "pid", (int)lock->pid, "address",
		finding->kind == KIND_MONITOR ? json_null() : json_sprintf("0x%lx", lock->address),
		"variable", lock->variable, "kind", lock_kind_names[finding->kind], "count",
		count_json((uint64_t)(finding->count + 0.5)), "ongoing",
		count_json(finding->ongoing), "total_ns", count_json((uint64_t)finding->total_ns),
		"max_ns", count_json(finding->max_ns), "waiters", profile_json(finding->waiters),
		"holders", profile_json(finding->holders));
}

/* The innermost function of the program's that is not the lock's own. */
static char *place_text(const struct site *site)
{
	for (unsigned i = 0; i < site->frames->len; i++) {
		const struct traced_frame *frame = frame_in(site->frames, i);

		if (!g_str_has_prefix(frame->module, "libc.so") && !is_runtime_frame(frame) &&
		    !is_part_of_lock(frame))
			return g_strdup_printf("\"%s\" in %.*s", name_text(site->name).text,
					       (int)(strcspn(frame->function + 1, "(") + 1),
					       frame->function);
	}
	return site->id ? g_strdup_printf("thread %u", site->id) :
			  g_strdup_printf("\"%s\"", name_text(site->name).text);
}

static void print_finding(const struct finding *finding)
{
	g_autoptr(GPtrArray) holders = profile_sites(finding->holders);
	g_autofree char *label = finding_label(finding);
	g_autofree char *holder = holders->len ? place_text(holders->pdata[0]) : NULL;

	fprintf(stderr, "  %s: %s in %.0f waits, the longest %s", label,
		duration_text(finding->total_ns).text, finding->count,
		duration_text((double)finding->max_ns).text);
	if (finding->ongoing)
		fprintf(stderr, ", %lu ongoing", finding->ongoing);
	fprintf(stderr, "%s%s\n", holder ? "; held most by " : "", holder ?: "");
}

static void print_summary(const GArray *findings, const double total_ns[2])
{
	error(0, 0, "threads waited %s for locks, and %s for conditions and events",
	      duration_text(total_ns[false]).text, duration_text(total_ns[true]).text);
	for (unsigned i = 0; i < MIN(findings->len, LOCKS_SHOWN); i++)
		if (!is_idle(&g_array_index(findings, struct finding, i)))
			print_finding(&g_array_index(findings, struct finding, i));
}

void locks_report(struct session *session, const GList *locks, json_t *json)
{
	g_autoptr(GArray) findings = g_array_new(false, false, sizeof(struct finding));
	g_autoptr(GHashTable) monitors = g_hash_table_new(NULL, NULL);
	struct profile *all = profile_new();
	double total_ns[2] = { 0, 0 }; /* by is_idle() */

	g_array_set_clear_func(findings, clear_finding);
	for (const GList *lock = locks; lock; lock = lock->next)
		add_findings(findings, monitors, lock->data);
	g_array_sort(findings, compare_findings);
	if (json)
		json_object_update_new(json, json_pack("{s[] s[]}", "locks", "idle"));
	for (unsigned i = 0; i < findings->len; i++) {
		const struct finding *finding = &g_array_index(findings, struct finding, i);
		g_autofree char *label = finding_label(finding);

		total_ns[is_idle(finding)] += finding->total_ns;
		if (is_idle(finding) && !session->options->idle)
			continue;
		add_sites(all, finding->waiters, is_idle(finding) ? SECTION_IDLE : SECTION_WAITED,
			  label);
		add_sites(all, finding->holders, SECTION_HELD, label);
		if (json)
			json_array_append_new(
				json_object_get(json, is_idle(finding) ? "idle" : "locks"),
				finding_json(finding));
	}
	profile_publish(session, all);
	profile_free(all);
	if (json) {
		put(json, "waited_ns", count_json((uint64_t)total_ns[false]));
		put(json, "idle_ns", count_json((uint64_t)total_ns[true]));
	} else {
		print_summary(findings, total_ns);
	}
}
