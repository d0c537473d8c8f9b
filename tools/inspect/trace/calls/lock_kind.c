#include "trace/calls/lock_kind.h"

#include <pthread.h>

#include "process/proc.h"
#include "trace/profile/profile.h"

enum { FRAMES_THAT_TELL = 4, FRAMES_TO_MONITOR = 7 };

const char *const lock_kind_names[KINDS] = { "futex",	"mutex",     "rwlock",
					     "monitor", "condition", "event" };

/* The first that matches counts. A word may begin at a capital, as in SpinLock. */
static const struct {
	const char *pattern;
	enum lock_kind kind;
} clues[] = {
	{ "^ObjectMonitor::(enter|EnterI|ReenterI|reenter)", KIND_MONITOR },
	{ "((?<![a-z])c|C)ond(var|ition|(?![a-z]))", KIND_CONDITION },
	{ "((?<![a-z])[spbe]|[SPBE])(em(aphore)?|ark(er)?|arrier|vent)(?![a-z])", KIND_EVENT },
	{ "(?i)rw_?lock|shared_?mutex", KIND_RWLOCK },
	{ "(?i:mutex)|((?<![a-z])l|L)ock(?![a-z])", KIND_MUTEX },
};

/* Only the function's own name counts, and not its parameters. */
static enum lock_kind kind_by_name(const char *function)
{
	static GHashTable *known;
	void *kind = NULL;

	known = known ?: g_hash_table_new(NULL, NULL);
	if (!function || g_hash_table_lookup_extended(known, function, NULL, &kind))
		return GPOINTER_TO_UINT(kind);
	g_autofree char *name = g_strndup(function, strcspn(function, "("));

	for (size_t i = 0; !kind && !strstr(name, "+0x") && i < G_N_ELEMENTS(clues); i++)
		if (g_regex_match_simple(clues[i].pattern, name, 0, 0))
			kind = GUINT_TO_POINTER(clues[i].kind);
	g_hash_table_insert(known, (void *)function, kind);
	return GPOINTER_TO_UINT(kind);
}

bool is_part_of_lock(const struct traced_frame *frame)
{
	return kind_by_name(frame->function);
}

static unsigned command_of(const struct call *wait)
{
	return wait->arguments[1] & FUTEX_CMD_MASK;
}

bool wait_looks_like_mutex(const struct call *wait)
{
	return futex_looks_like_mutex(command_of(wait), wait->arguments[2]);
}

static bool is_libc(const struct traced_frame *frame)
{
	return g_str_has_prefix(frame->module, "libc.so") && g_strcmp0(frame->function, "syscall");
}

/* Most of glibc's functions that wait have no symbol, but each has its own way to call. A condition
 * takes its mutex back with a plain wait. */
static enum lock_kind kind_in_libc(const struct call *wait, const GArray *frames)
{
	enum lock_kind kind = KIND_FUTEX;

	for (unsigned i = 0; !kind && i < frames->len && is_libc(frame_in(frames, i)); i++)
		kind = kind_by_name(frame_in(frames, i)->function);
	if (wait_looks_like_mutex(wait) &&
	    (!kind || (kind == KIND_CONDITION && command_of(wait) != FUTEX_WAIT_BITSET)))
		return KIND_MUTEX;
	return kind ?: KIND_EVENT;
}

enum lock_kind lock_kind_of(const struct call *wait, const GArray *frames)
{
	enum lock_kind kind = KIND_FUTEX;

	if (futex_command_locks(command_of(wait)))
		return KIND_MUTEX;
	/* A Java thread awaits a monitor on a condition of its own. */
	for (unsigned i = 0; i < MIN(frames->len, FRAMES_TO_MONITOR); i++)
		if (kind_by_name(frame_in(frames, i)->function) == KIND_MONITOR)
			return KIND_MONITOR;
	if (frames->len && is_runtime_frame(frame_in(frames, 0)) && wait_looks_like_mutex(wait))
		return KIND_MUTEX; /* weft takes shared ones itself */
	if (frames->len && is_libc(frame_in(frames, 0)))
		return kind_in_libc(wait, frames);
	for (unsigned i = 0; !kind && i < MIN(frames->len, FRAMES_THAT_TELL); i++)
		kind = kind_by_name(frame_in(frames, i)->function);
	return kind;
}

uint32_t mutex_holder(pid_t pid, uint64_t address)
{
	enum { KIND_BITS = 0x3ff };
	pthread_mutex_t mutex;

	return process_read(pid, address, &mutex, sizeof(mutex)) && mutex.__data.__lock &&
			       mutex.__data.__nusers && !(mutex.__data.__kind & ~KIND_BITS) &&
			       !(mutex.__data.__owner & ~FUTEX_TID_MASK) ?
		       mutex.__data.__owner :
		       0;
}
