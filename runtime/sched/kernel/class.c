#include "sched/kernel/class.h"

#include <linux/sched.h>

#include "base/text.h"
#include "sched/home.h"
#include "sched/kernel/ids.h"
#include "sched/kernel/promote.h"
#include "sched/kernel/roster.h"
#include "sched/kernel/staff.h"
#include "sched/kernel/supply.h"
#include "sched/wait.h"

/* A class is worth its kernel threads once it has this many members more than carriers. */
enum { CROWD_MARGIN = 6, CROWDS = 255 };

static PER_ACTIVATION_TABLE struct {
	LOCK(classes) lock; /* for finding, founding and staffing; not for ending */
	_Atomic uint64_t origins;
	/* Promoted threads, by a hash of their state. A collision founds a class too soon. */
	_Atomic unsigned crowds[1 + CROWDS];
	_Atomic bool orders[MOST_CLASSES], has_refused[MOST_CLASSES]; /* of spares */
	bool has_warned;
	struct node nodes[MOST_CLASSES]; /* the first has the placement's, and this for its hogs */
} classes;

static struct kthread *model_of(unsigned class)
{
	return LOAD(&kthread_models[class], acquire);
}

pid_t class_tid_like(struct thread *t)
{
	struct kthread *own = LOAD(&t->place.own_kthread, acquire);

	return LOAD(&(own ?: model_of(thread_class(t)) ?: model_of(0))->tid, acquire);
}

void class_begin_lineage(struct kthread *self)
{
	self->state.origin = FETCH(add, &classes.origins, 1, relaxed) + 1;
}

static bool has_settings_of(unsigned class, const struct settings *own)
{
	struct kthread *model = model_of(class);
	struct settings other;

	return model && settings_read(model, &other) && settings_are_equal(own, &other);
}

bool class_is_first(struct kthread *self)
{
	struct settings own;

	return !self->state.origin && (!LOAD(&self->state.has_settings, acquire) ||
				       (settings_read(self, &own) && has_settings_of(0, &own)));
}

/* Keeps the class from ending, until home_release(). */
static bool try_hold(struct node *node)
{
	int residents = LOAD(&node->residents, relaxed);

	while (residents && !CAS(&node->residents, &residents, residents + 1))
		continue;
	return residents;
}

static struct node *find_locked(uint64_t origin, const struct settings *own)
{
	ASSERT_LOCKED(&classes.lock);
	for (struct node *node = classes.nodes + 1; node < classes.nodes + MOST_CLASSES; node++) {
		if (!try_hold(node))
			continue;
		if (model_of(node->class)->state.origin == origin &&
		    has_settings_of(node->class, own))
			return node;
		home_release(node);
	}
	return NULL;
}

/* The lowest class whose kernel threads have all gone, or 0. */
static unsigned find_vacant_locked(void)
{
	ASSERT_LOCKED(&classes.lock);
	uint32_t vacant = 0;

	for (unsigned class = 1; class < MOST_CLASSES; class ++)
		vacant |= (uint32_t)!model_of(class) << class;
	for (struct kthread *k = kthread_first(); k && vacant; k = k->next)
		vacant &= ~((uint32_t)(LOAD(&k->tid, acquire) != 0) << k->class);
	if (vacant)
		return __builtin_ctz(vacant);
	if (options.verbose && !classes.has_warned)
		say("more than %u classes of threads: the rest keep kernel threads", MOST_CLASSES);
	classes.has_warned = true;
	return 0;
}

static void stand_as_model(struct kthread *self)
{
	kthread_set_name("weft-class");
	while (!supply_is_closed(self->class)) {
		if (EXCHANGE(&classes.orders[self->class], false, seq_cst)) {
			struct kthread *spare = supply_take(self->class, KTHREAD_CARRIER);

			STORE(&classes.has_refused[self->class], !spare, relaxed);
			if (spare)
				supply_give(spare);
		}
		kthread_sleep(self, NEVER);
	}
	sched_hooks.release_rights();
}

bool class_order_spare(unsigned class)
{
	struct kthread *model = model_of(class);

	STORE(&classes.orders[class], true, seq_cst);
	if (model)
		kthread_ring(model);
	return !LOAD(&classes.has_refused[class], relaxed);
}

static unsigned carriers_for(const struct settings *settings)
{
	return options.carriers ?: MAX(MIN(mask_count(&settings->cpus), carriers_on_duty()), 1);
}

static void list_node_locked(unsigned class)
{
	ASSERT_LOCKED(&classes.lock);
	struct node *node = &classes.nodes[class];

	if (node->spans_machine)
		return;
	node->class = class;
	node->spans_machine = true;
	node->memory_id = -1;
	node->peer_count = 1;
	node->has_caches = topology.node_count > 1 || nodes[0]->has_caches;
	node->number = LOAD(&node_total, relaxed);
	nodes[node->number] = node;
	FETCH(add, &node_total, 1, release);
}

struct node *class_staff_for_hogs(unsigned carriers)
{
	lock(&classes.lock);
	classes.nodes->is_guest = true;
	list_node_locked(0);
	bool is_staffed = staff_node(classes.nodes, carriers);

	unlock(&classes.lock);
	return is_staffed ? classes.nodes : NULL;
}

static struct node *found_locked(struct kthread *self, const struct settings *own)
{
	ASSERT_LOCKED(&classes.lock);
	unsigned class = find_vacant_locked();
	struct kthread *model = class ? kthread_new(KTHREAD_SERVICE) : NULL;
	struct node *node = &classes.nodes[class];

	if (!model)
		return NULL;
	model->class = class;
	supply_set_closed(class, false);
	if (kthread_start(model, stand_as_model))
		return NULL;
	STORE(&model->promotion.holds_rights, LOAD(&self->lineage, relaxed) != NULL, release);
	STORE(&kthread_models[class], model, release);
	node->is_guest = !has_settings_of(0, own);
	list_node_locked(class);
	STORE(&node->residents, 1, relaxed);
	count(COUNT_CLASSES_FOUNDED);
	if (staff_node(node, carriers_for(own)))
		return node;
	home_release(node);
	return NULL;
}

void class_end(struct node *node)
{
	struct kthread *model = model_of(node->class);

	staff_dismiss(node);
	supply_set_closed(node->class, true);
	kthread_ring(model);
	count(COUNT_CLASSES_ENDED);
	STORE(&kthread_models[node->class], NULL, release);
}

static uint8_t crowd_for(uint64_t origin, const struct settings *settings)
{
	const uint8_t *bytes = (const uint8_t *)settings;
	uint64_t hash = origin;

	for (size_t i = 0; i < sizeof(*settings); i++)
		hash = (hash ^ bytes[i]) * 0x100000001b3UL;
	return 1 + (hash >> 32) % CROWDS;
}

void class_leave_crowd(uint8_t *crowd)
{
	if (*crowd)
		FETCH(sub, &classes.crowds[*crowd], 1, relaxed);
	*crowd = 0;
}

static void invite(uint8_t crowd)
{
	for (struct kthread *k = kthread_first(); k; k = k->next)
		if (k->role == KTHREAD_PROMOTED && k->promotion.crowd == crowd &&
		    k != kthread_self())
			promotion_ask_review(k);
}

/* The kernel must see each thread that is real-time or idle, and a clone may not even be one. */
static bool could_host(const struct kthread *self, const struct settings *own)
{
	return !self->state.is_unfit && !self->own_descriptors &&
	       (own->policy == SCHED_NORMAL || own->policy == SCHED_BATCH);
}

/* Returns it held, or NULL. */
static struct node *find_or_found(struct kthread *self, uint8_t *crowd)
{
	struct settings own;

	if (!settings_read(self, &own) || !could_host(self, &own))
		return NULL;
	lock(&classes.lock);
	struct node *node = find_locked(self->state.origin, &own);
	bool founds = !node && crowd;

	if (founds) {
		*crowd = crowd_for(self->state.origin, &own);
		founds = FETCH(add, &classes.crowds[*crowd], 1, relaxed) + 1 >=
			 carriers_for(&own) + CROWD_MARGIN;
	}
	node = founds ? found_locked(self, &own) : node;
	unlock(&classes.lock);
	if (founds && node)
		invite(*crowd);
	return node;
}

bool class_admit(struct thread *t, uint8_t *crowd)
{
	struct kthread *self = kthread_self();

	if (crowd)
		class_leave_crowd(crowd);
	if (likely(class_is_first(self)))
		return true;
	struct node *node = find_or_found(self, crowd);

	if (!node)
		return false;
	home_change(t, node);
	home_release(node);
	return true;
}

void class_leave(struct thread *t)
{
	struct kthread *self = kthread_self();

	if (likely(!t->place.home->class))
		return;
	/* Its timer is in a wheel that may end with the class. It sets one anew before it parks. */
	timer_cancel(&t->wait.timer);
	thread_forestall_park(t);
	STORE(&self->promotion.holds_rights, LOAD(&self->lineage, relaxed) != NULL, release);
	self->class = 0;
	self->node = nodes[0];
	home_change(t, nodes[0]);
}

void classes_restaff(void)
{
	struct settings settings;

	lock(&classes.lock);
	for (struct node *node = classes.nodes + 1; node < classes.nodes + MOST_CLASSES; node++) {
		if (!try_hold(node))
			continue;
		if (settings_read(model_of(node->class), &settings))
			staff_node(node, carriers_for(&settings));
		home_release(node);
	}
	unlock(&classes.lock);
}
