#include "api/context.h"

#include <pthread.h>

/* A thread's place in its context. */
struct member {
	struct link link;
	struct thread *thread;
	weft_context *context;
	unsigned era; /* the context means nothing in a forked child */
};

/* A value, or without a key a hook. */
struct attachment {
	struct attachment *next;
	const void *key;
	void *value;
	void (*function)(void *value); /* destroys the value, or is the hook */
};

static THREAD_LOCAL struct member member;

/* False if the last holder is freeing it. */
static bool try_keep(weft_context *context)
{
	size_t references = LOAD(&context->references, relaxed);

	while (references && !CAS(&context->references, &references, references + 1))
		continue;
	return references;
}

static void cancel_one(weft_context *context, int cause, weft_context **hooked)
{
	struct list claimed = { 0 };

	mutex_lock(&context->lock);
	order_before(context);
	STORE(&context->cause, cause, release);
	/* Offers first: a select that asks about this context gets its case, not -ECANCELED. */
	offers_claim_all(&context->offers, &claimed);
	LIST_FOR_EACH(each, &context->members, struct member, link) {
		STORE(&each->thread->wait.cancelled, true, release);
		program_wake(each->thread);
	}
	if (context->has_hooks && try_keep(context)) {
		context->next_hooked = *hooked;
		*hooked = context;
	}
	mutex_unlock(&context->lock);
	offers_finish_all(&claimed, cause);
}

/* The next context under `top`, parents first, leaving out what lies below `context`. */
static weft_context *skip_subtree(weft_context *context, const weft_context *top)
{
	while (context != top && !context->sibling.next)
		context = context->parent;
	return context == top ? NULL : LIST_ENTRY(context->sibling.next, weft_context, sibling);
}

/* Returns the contexts whose hooks are due. They are the program's, so no lock may be held. */
static weft_context *cancel_tree(weft_context *top, int cause)
{
	struct mutex *tree_lock = &top->root->tree_lock;
	weft_context *hooked = NULL;

	mutex_lock(tree_lock);
	for (weft_context *context = top; context;) {
		bool live = !LOAD(&context->cause, relaxed);

		if (live)
			cancel_one(context, cause, &hooked);
		context = live && context->children.first ?
				  LIST_ENTRY(context->children.first, weft_context, sibling) :
				  skip_subtree(context, top);
	}
	mutex_unlock(tree_lock);
	return hooked;
}

static void call_hooks(void *hooked)
{
	for (weft_context *context = hooked, *next; context; context = next) {
		next = context->next_hooked;
		for (struct attachment *each = LOAD(&context->attachments, acquire); each;
		     each = each->next) {
			if (each->key)
				continue;
			order_after(each);
			each->function(each->value);
		}
		weft_context_free(context);
	}
}

void weft_context_cancel(weft_context *top, int cause)
{
	if (top)
		call_hooks(cancel_tree(top, cause ? cause : -ECANCELED));
}

int weft_context_cause(weft_context *context)
{
	int cause = context ? LOAD(&context->cause, acquire) : 0;

	if (cause)
		order_after(context);
	return cause;
}

static int64_t time_out(struct alarm *alarm)
{
	alarm_defer(call_hooks, cancel_tree(CONTAINER_OF(alarm, weft_context, alarm), -ETIMEDOUT));
	return NEVER;
}

static void adopt(weft_context *parent, weft_context *child)
{
	child->parent = context_keep(parent);
	child->root = parent->root;
	mutex_lock(&parent->root->tree_lock);
	STORE(&child->cause, weft_context_cause(parent), relaxed);
	if (LOAD(&child->cause, relaxed))
		order_before(child);
	list_append(&parent->children, &child->sibling);
	mutex_unlock(&parent->root->tree_lock);
}

int weft_context_new(weft_context **handle, weft_context *parent, int64_t deadline)
{
	if (!handle)
		return -EINVAL;
	weft_context *context = program_alloc(sizeof(*context));
	int error = 0;

	*handle = NULL;
	if (!context)
		return -ENOMEM;
	*context = (weft_context){ .references = 1, .root = context };
	if (parent)
		adopt(parent, context);
	if (deadline != NEVER && deadline <= clock_now())
		weft_context_cancel(context, -ETIMEDOUT);
	else if (deadline != NEVER)
		error = alarm_set(&context->alarm, deadline, time_out);
	if (error)
		weft_context_free(context);
	else
		*handle = context;
	return error;
}

weft_context *weft_context_keep(weft_context *context)
{
	return context_keep(context);
}

static void free_attachments(weft_context *context)
{
	for (struct attachment *each = LOAD(&context->attachments, acquire), *next; each;
	     each = next) {
		next = each->next;
		if (each->key && each->function) {
			order_after(&context->references);
			each->function(each->value);
		}
		program_free(each);
	}
}

static bool has_values_above(weft_context *context)
{
	enum { DEEPEST_LOOK = 64 };

	for (unsigned depth = 0; (context = context->parent); depth++)
		if (LOAD(&context->attachments, relaxed) || depth == DEEPEST_LOOK)
			return true;
	return false;
}

void weft_context_free(weft_context *context)
{
	while (context) {
		order_before(&context->references);
		if (FETCH(sub, &context->references, 1, acq_rel) != 1)
			return;
		weft_context *parent = context->parent;

		alarm_cancel(&context->alarm);
		/* A root takes the lock too: whoever cancelled it may not have left yet. */
		mutex_lock(&context->root->tree_lock);
		if (parent)
			list_remove(&parent->children, &context->sibling);
		mutex_unlock(&context->root->tree_lock);
		free_attachments(context);
		if (checks_races() && has_values_above(context)) /* its users could see those */
			order_after(&context->references);
		program_free(context);
		context = parent;
	}
}

static struct attachment *find_own(weft_context *context, const void *key)
{
	/* Acquire pairs with the release in attach(). */
	struct attachment *each = LOAD(&context->attachments, acquire);

	while (each && each->key != key)
		each = each->next;
	return each;
}

/* -EEXIST if it comes too late: after a value with its key, or as a hook after the cancelling. */
static int attach(weft_context *context, struct attachment given)
{
	struct attachment *attachment = program_alloc(sizeof(given));

	if (!attachment)
		return -ENOMEM;
	*attachment = given;
	order_before(attachment);
	mutex_lock(&context->lock);
	bool is_late =
		given.key ? find_own(context, given.key) != NULL : weft_context_cause(context);

	if (!is_late) {
		attachment->next = LOAD(&context->attachments, relaxed);
		STORE(&context->attachments, attachment, release);
		context->has_hooks |= !given.key;
	}
	mutex_unlock(&context->lock);
	if (is_late)
		program_free(attachment);
	return is_late ? -EEXIST : 0;
}

int weft_context_set(weft_context *context, const void *key, void *value, void (*destroy)(void *))
{
	return context && key ? attach(context, (struct attachment){ NULL, key, value, destroy }) :
				-EINVAL;
}

void *weft_context_get(weft_context *context, const void *key)
{
	for (; context && key; context = context->parent) {
		struct attachment *found = find_own(context, key);

		if (found) {
			order_after(found);
			return found->value;
		}
	}
	return NULL;
}

int weft_context_on_cancel(weft_context *context, void (*function)(void *), void *argument)
{
	if (!context || !function)
		return -EINVAL;
	int error = attach(context, (struct attachment){ NULL, NULL, argument, function });

	if (error != -EEXIST)
		return error;
	function(argument);
	return 0;
}

void context_heed(weft_context *context, struct offer *offer, struct choice *choice)
{
	mutex_lock(&context->lock);
	bool cancelled = LOAD(&context->cause, relaxed);

	offer_list(&context->offers, offer, choice, NULL);
	cancelled = cancelled && choice_claim(choice);
	if (cancelled)
		offer_unlist(&context->offers, offer);
	mutex_unlock(&context->lock);
	if (cancelled)
		offer_finish(offer, -ECANCELED);
}

bool context_stop_heeding(weft_context *context, struct offer *offer)
{
	offer_withdraw(&context->lock, &context->offers, offer);
	if (offer->choice->chosen != offer)
		return false;
	order_after(context);
	offer->choice->chosen = NULL;
	return true;
}

weft_context *weft_context_current(void)
{
	return member.context && member.era == LOAD(&program_era, relaxed) ? member.context : NULL;
}

/* Only a virtual thread is listed: a context can do nothing about a kernel thread's plain calls. */
static void move_membership(weft_context *old, weft_context *context)
{
	struct thread *self = member.thread = program_thread();

	if (old) {
		mutex_lock(&old->lock);
		list_remove(&old->members, &member.link);
		mutex_unlock(&old->lock);
		STORE(&self->wait.cancelled, false, relaxed);
	}
	self->wait.has_context = context;
	if (context) {
		mutex_lock(&context->lock);
		list_append(&context->members, &member.link);
		STORE(&self->wait.cancelled, LOAD(&context->cause, relaxed) != 0, relaxed);
		mutex_unlock(&context->lock);
	}
}

void context_switch_to(weft_context *context)
{
	weft_context *old = weft_context_current();

	if (context == old)
		return;
	if (likely(arch_active))
		move_membership(old, context);
	member.context = context_keep(context);
	member.era = LOAD(&program_era, relaxed);
	weft_context_free(old);
}

static pthread_key_t exit_key;
static int exit_key_error;

static void leave_at_exit(void *unused __attribute__((unused)))
{
	context_switch_to(NULL);
}

static void make_exit_key(void)
{
	exit_key_error = pthread_key_create(&exit_key, leave_at_exit);
}

int weft_context_enter(weft_context *context)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	int error = context ? program_prepare() : 0;

	if (context && !error) {
		pthread_once(&once, make_exit_key);
		error = exit_key_error ? -exit_key_error : -pthread_setspecific(exit_key, &member);
	}
	if (!error)
		context_switch_to(context);
	return error;
}
