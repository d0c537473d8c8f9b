#include "api/context.h"

#include <pthread.h>

/* A thread's place in its context. */
struct member {
	struct link link;
	struct thread *thread;
	weft_context *context;
	pid_t process; /* the context means nothing in a forked child */
};

static THREAD_LOCAL struct member member;

static void cancel_one(weft_context *context, int cause)
{
	struct list claimed = { 0 };

	mutex_lock(&context->lock);
	STORE(&context->cause, cause, release);
	/* Offers first: a select that asks about this context gets its case, not -ECANCELED. */
	offers_claim_all(&context->offers, &claimed);
	LIST_FOR_EACH(each, &context->members, struct member, link) {
		STORE(&each->thread->wait.cancelled, true, release);
		program_wake(each->thread);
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

void weft_context_cancel(weft_context *top, int cause)
{
	if (!top)
		return;
	struct mutex *tree_lock = &top->root->tree_lock;

	mutex_lock(tree_lock);
	for (weft_context *context = top; context;) {
		bool live = !LOAD(&context->cause, relaxed);

		if (live)
			cancel_one(context, cause ? cause : -ECANCELED);
		context = live && context->children.first ?
				  LIST_ENTRY(context->children.first, weft_context, sibling) :
				  skip_subtree(context, top);
	}
	mutex_unlock(tree_lock);
}

int weft_context_cause(weft_context *context)
{
	return context ? LOAD(&context->cause, acquire) : 0;
}

static void time_out(struct alarm *alarm)
{
	weft_context_cancel(CONTAINER_OF(alarm, weft_context, alarm), -ETIMEDOUT);
}

static void adopt(weft_context *parent, weft_context *child)
{
	child->parent = context_keep(parent);
	child->root = parent->root;
	mutex_lock(&parent->root->tree_lock);
	STORE(&child->cause, LOAD(&parent->cause, relaxed), relaxed);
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
		time_out(&context->alarm);
	else if (deadline != NEVER)
		error = alarm_set(&context->alarm, deadline, time_out);
	if (error)
		weft_context_free(context);
	else
		*handle = context;
	return error;
}

void weft_context_free(weft_context *context)
{
	while (context && FETCH(sub, &context->references, 1, acq_rel) == 1) {
		weft_context *parent = context->parent;

		alarm_cancel(&context->alarm);
		/* A root takes the lock too: whoever cancelled it may not have left yet. */
		mutex_lock(&context->root->tree_lock);
		if (parent)
			list_remove(&parent->children, &context->sibling);
		mutex_unlock(&context->root->tree_lock);
		program_free(context);
		context = parent;
	}
}

weft_context *weft_context_current(void)
{
	return member.context && arch_active && member.process == process_id ? member.context :
									       NULL;
}

void context_switch_to(weft_context *context)
{
	weft_context *old = weft_context_current();

	if (context == old)
		return;
	if (old) {
		mutex_lock(&old->lock);
		list_remove(&old->members, &member.link);
		mutex_unlock(&old->lock);
		STORE(&member.thread->wait.cancelled, false, relaxed);
	}
	member = (struct member){ .thread = program_thread(),
				  .context = context_keep(context),
				  .process = process_id };
	member.thread->wait.has_context = context;
	if (context) {
		mutex_lock(&context->lock);
		list_append(&context->members, &member.link);
		STORE(&member.thread->wait.cancelled, LOAD(&context->cause, relaxed) != 0, relaxed);
		mutex_unlock(&context->lock);
	}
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
	int error = context ? program_require_active() : 0;

	if (context && !error) {
		pthread_once(&once, make_exit_key);
		error = exit_key_error ? -exit_key_error : -pthread_setspecific(exit_key, &member);
	}
	if (!error)
		context_switch_to(context);
	return error;
}
