#include "trace/calls/pairing.h"

#include <sys/syscall.h>

#include "trace/calls/text.h"

static struct {
	const struct call_watcher *watcher;
	GHashTable *processes; /* from a pid to its calls in progress, by thread id */
} state;

static void free_call(void *data)
{
	struct call *call = data;

	g_free(call->file);
	g_free(call);
}

static GHashTable *calls_of(uint32_t pid)
{
	GHashTable *calls = g_hash_table_lookup(state.processes, GUINT_TO_POINTER(pid));

	if (!calls) {
		calls = g_hash_table_new_full(NULL, NULL, NULL, free_call);
		g_hash_table_insert(state.processes, GUINT_TO_POINTER(pid), calls);
	}
	return calls;
}

void pairing_begin(const struct call_watcher *watcher)
{
	state.watcher = watcher;
	state.processes =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_destroy);
}

static void end_call(struct session *session, const struct call *call, enum call_end how,
		     uint64_t time_ns, const struct event *result)
{
	const struct call_ending end = { how, time_ns, time_ns - MIN(call->begun.time_ns, time_ns),
					 result };

	state.watcher->ends(session, call, &end);
}

static void take_call(struct session *session, GHashTable *calls, const struct call_event *begun)
{
	const struct event *event = &begun->event;
	void *key = GUINT_TO_POINTER(event->id);
	struct call *call = g_hash_table_lookup(calls, key);

	if (call && call->is_restarted && call->begun.call == event->call) {
		call->is_restarted = false;
		return;
	}
	if (call)
		end_call(session, call, CALL_LOST, event->time_ns, NULL);
	call = g_new(struct call, 1);
	*call = (struct call){ .begun = *event, .file = file_text(begun) };
	memcpy(call->arguments, begun->arguments, sizeof(call->arguments));
	memcpy(call->registers, begun->registers, sizeof(call->registers));
	g_hash_table_insert(calls, key, call);
	if (state.watcher->begins)
		state.watcher->begins(session, call);
	if (event->call == SYS_exit || event->call == SYS_exit_group) {
		end_call(session, call, CALL_VANISHED, event->time_ns, NULL);
		g_hash_table_remove(calls, key);
	}
}

void pairing_take(struct session *session, const struct event *event)
{
	GHashTable *calls = calls_of(event->pid);
	struct call *call = g_hash_table_lookup(calls, GUINT_TO_POINTER(event->id));

	if (event->kind == EVENT_CALL) {
		take_call(session, calls, (const struct call_event *)event);
	} else if (call && event->result == -RESTART_ALWAYS && event->call == call->begun.call) {
		call->is_restarted = true;
	} else if (call) {
		end_call(session, call, event->call == call->begun.call ? CALL_RETURNED : CALL_LOST,
			 event->time_ns, event);
		g_hash_table_remove(calls, GUINT_TO_POINTER(event->id));
	}
}

void pairing_forget(struct session *session, const struct event *event)
{
	g_autoptr(GList) calls = g_hash_table_get_values(calls_of(event->pid));

	for (const GList *each = calls; each; each = each->next) {
		const struct call *call = each->data;
		struct event success = call->begun;

		if (event->kind == EVENT_EXEC &&
		    (call->begun.call == SYS_execve || call->begun.call == SYS_execveat)) {
			success.flags |= IS_PROMOTED;
			end_call(session, call, CALL_RETURNED, event->time_ns, &success);
		} else {
			end_call(session, call, CALL_VANISHED, event->time_ns, NULL);
		}
	}
	g_hash_table_remove(state.processes, GUINT_TO_POINTER(event->pid));
}

void pairing_end(struct session *session)
{
	g_autoptr(GList) processes = g_hash_table_get_values(state.processes);

	for (const GList *process = processes; process; process = process->next) {
		g_autoptr(GList) calls = g_hash_table_get_values(process->data);

		for (const GList *call = calls; call; call = call->next)
			end_call(session, call->data, CALL_ONGOING, session->stopped_at, NULL);
	}
	g_hash_table_remove_all(state.processes);
}

bool call_site(const struct session *session, const struct call *call,
	       const struct call_ending *end, unsigned *reads_left, struct site *site)
{
	bool is_readable = end->how == CALL_ONGOING && *reads_left;

	if (end->how == CALL_RETURNED && !end->result->weight)
		return false;
	*reads_left -= is_readable;
	*site = site_for(session, &call->begun);
	site->count = end->result ? (double)end->result->weight / TRACE_UNIT_WEIGHT : 1;
	site->ns = site->count * (double)end->span_ns;
	site->frames = end->result ? frames_of_event((const struct stack_event *)end->result) :
		       is_readable ? frames_in_memory((pid_t)call->begun.pid, call->registers) :
				     frames_none();
	return true;
}
