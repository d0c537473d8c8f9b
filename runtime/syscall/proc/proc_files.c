/* proc_files.c - a virtual thread's comm, stat, status and schedstat. The text is the stand-in's,
 * with what belongs to the thread put in. The offset is the real file's. */
#include <sys/uio.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "io/headroom.h"
#include "numa/topology.h"
#include "sched/cputime.h"
#include "sched/kernel/ids.h"
#include "sched/kernel/keeper.h"
#include "sched/kernel/promote.h"
#include "syscall/call/call.h"
#include "syscall/proc/proc.h"
#include "syscall/signal/signals.h"

#define CLOCK_TICK (10 * MILLISECOND)

/* What a thread adds to its stand-in's text is far less than this. */
enum { GROWTH_BYTES = 2 * KIB, MOST_BUFFERS = 1024 };
/* Fields of stat, numbered as in proc(5). */
enum { FIELD_STATE = 3, FIELD_USER = 14, FIELD_SYSTEM, FIELD_THREADS = 20 };
enum { FIELD_PENDING = 31, FIELD_BLOCKED };

struct facts {
	struct place place;
	char name[THREAD_NAME_BYTES];
	const char *state; /* as status has it */
	bool promoted;
	sigbits pending, blocked;
	int64_t cpu_time;
};

struct output {
	char *at, *end;
};

#define PUT(out, ...) ((out)->at += text_format((out)->at, (out)->end - (out)->at, __VA_ARGS__))

#define LONG_CALL_TICKS clock_ticks_in(800 * MICROSECOND)

/* Is it in a syscall on its carrier, and has it been there for long? */
static bool holds_carrier(struct thread *t)
{
	struct kthread *c = thread_running_on(t);

	return c && LOAD(&c->phase, relaxed) == PHASE_IN_KERNEL &&
	       (int64_t)(clock_ticks() - LOAD(&c->switched_at, relaxed)) > (int64_t)LONG_CALL_TICKS;
}

static const char *state_of(struct thread *t)
{
	if (!LOAD(&t->id, relaxed))
		return "Z (zombie)";
	return LOAD(&t->state, relaxed) == THREAD_PARKED || holds_carrier(t) ? "S (sleeping)" :
									       "R (running)";
}

static bool gather(struct place place, struct facts *facts)
{
	const pid_t id = place.id;
	struct thread *t = id == process_id ? main_thread : thread_find_and_lock(id);

	if (!t)
		return false;
	if (id == process_id) /* it has files even after it has left */
		lock(&t->lock);
	*facts = (struct facts){
		.place = place,
		.state = state_of(t),
		.promoted = LOAD(&t->place.own_kthread, relaxed),
		.pending = LOAD(&t->signals.pending, relaxed),
		.blocked = signal_mask(t),
		.cpu_time = cputime_read(t),
	};
	memcpy(facts->name, t->name, sizeof(facts->name));
	unlock(&t->lock);
	return true;
}

/* Ends the text at the next separator, and returns what follows that. */
static char *cut(char *text, char separator)
{
	while (*text && *text != separator)
		text++;
	if (*text)
		*text++ = '\0';
	return text;
}

/* The main thread counts even after it has left. */
static unsigned threads_in_process(void)
{
	return threads_alive() + !thread_find(process_id);
}

static void write_stat(struct output *out, char *real, const struct facts *facts, bool own_times)
{
	char *field = real + strlen(real), *next;

	while (field > real && field[-1] != ')') /* the name may hold anything */
		field--;
	PUT(out, "%d (%s)", proc_shown_id(facts->place, facts->place.id), facts->name);
	field = cut(field, ' ');
	for (int number = FIELD_STATE; *field; number++, field = next) {
		next = cut(field, ' ');
		if (number == FIELD_STATE)
			PUT(out, " %s", (char[]){ facts->state[0], 0 });
		else if (number == FIELD_THREADS)
			PUT(out, " %u", threads_in_process());
		else if (own_times && (number == FIELD_USER || number == FIELD_SYSTEM))
			PUT(out, " %ld", number == FIELD_USER ? facts->cpu_time / CLOCK_TICK : 0);
		else if (number == FIELD_PENDING || number == FIELD_BLOCKED)
			PUT(out, " %lu",
			    (number == FIELD_PENDING ? facts->pending : facts->blocked) &
				    INT32_MAX);
		else
			PUT(out, " %s", field);
	}
}

static void put_signals(struct output *out, sigbits set)
{
	for (int shift = LAST_SIGNAL - 4; shift >= 0; shift -= 4)
		PUT(out, "%lx", set >> shift & 0xf);
}

static void put_escaped(struct output *out, const char *name)
{
	for (; *name; name++)
		PUT(out, "%s",
		    *name == '\n' ? "\\n" :
		    *name == '\\' ? "\\\\" :
				    (char[]){ *name, 0 });
}

/* A carrier is pinned to its node, but the thread may run wherever the process may. */
static void put_affinity(struct output *out, char *real, bool as_list)
{
	uint8_t cpus[sizeof(struct cpu_mask) + 1] = { 0 };
	long total = 8 * sys(SYS_sched_getaffinity, keeper_tid(), sizeof(struct cpu_mask), cpus);
	const char *comma = "";

	for (long i = (long)strlen(real) - 1, digit = 0; !as_list && i >= 0 && 4 * digit < total;
	     i--)
		if (real[i] != ',') {
			real[i] = "0123456789abcdef"[cpus[digit / 2] >> digit % 2 * 4 & 0xf];
			digit++;
		}
	if (!as_list)
		PUT(out, "%s", real);
	for (long cpu = 0, first = 0; as_list && cpu <= total; cpu++) {
		if (cpus[cpu / 8] >> cpu % 8 & 1)
			continue;
		if (cpu > first)
			PUT(out, "%s%ld", comma, first);
		if (cpu > first + 1)
			PUT(out, "-%ld", cpu - 1);
		comma = cpu > first ? "," : comma;
		first = cpu + 1;
	}
}

static void put_value(struct output *out, const char *key, char *real, const struct facts *facts)
{
	if (text_after(key, "Name:"))
		put_escaped(out, facts->name);
	else if (text_after(key, "State:"))
		PUT(out, "%s", facts->state);
	else if (facts->place.id != process_id &&
		 (text_after(key, "Pid:") || text_after(key, "NSpid:")))
		PUT(out, "%d", facts->place.id);
	else if (text_after(key, "Threads:"))
		PUT(out, "%u", threads_in_process());
	else if (text_after(key, "SigPnd:"))
		put_signals(out, facts->pending);
	else if (text_after(key, "SigBlk:"))
		put_signals(out, facts->blocked);
	else if (text_after(key, "SigCgt:"))
		put_signals(out, signals_handled());
	else if (text_after(key, "FDSize:"))
		PUT(out, "%d", headroom_table_size());
	else if (text_after(key, "Cpus_allowed") && !facts->promoted)
		put_affinity(out, real, text_after(key, "Cpus_allowed_list"));
	else
		PUT(out, "%s", real);
}

static void write_status(struct output *out, char *real, const struct facts *facts)
{
	for (char *line = real, *next; *line; line = next) {
		next = cut(line, '\n');
		char *value = cut(line, '\t');

		PUT(out, "%s\t", line);
		put_value(out, line, value, facts);
		PUT(out, "\n");
	}
}

static void write_text(struct output *out, enum place_kind kind, char *real,
		       const struct facts *facts)
{
	if (kind == PLACE_NAME)
		PUT(out, "%s\n", facts->name);
	else if (kind == PLACE_STAT || kind == PLACE_PROCESS_STAT)
		write_stat(out, real, facts, kind == PLACE_STAT);
	else if (kind == PLACE_STATUS)
		write_status(out, real, facts);
	else
		PUT(out, "%ld %s", facts->cpu_time, cut(real, ' '));
}

/* As in the kernel, the text is made when it is read from the start, and then stays as it is. */
static long take_snapshot(struct descriptor *d, int fd)
{
	struct place place = descriptor_place(d);
	char *real = memory_alloc(SNAPSHOT_BYTES), *text = memory_alloc(SNAPSHOT_BYTES);
	long result = real && text ? sys(SYS_pread64, fd, real, SNAPSHOT_BYTES - GROWTH_BYTES, 0) :
				     -ENOMEM;
	struct facts facts;

	if (result >= 0 && gather(place, &facts))
		write_text(&(struct output){ text, text + SNAPSHOT_BYTES }, place.kind, real,
			   &facts);
	else if (result >= 0)
		result = -ESRCH;
	if (result >= 0) {
		descriptor_lock(d);
		char *old = d->snapshot;

		d->snapshot = text;
		descriptor_unlock(d);
		text = old;
	}
	memory_free(real, SNAPSHOT_BYTES);
	memory_free(text, SNAPSHOT_BYTES);
	return MIN(result, 0);
}

static long read_piece(struct descriptor *d, int fd, struct iovec buffer, size_t offset)
{
	long result = offset && d->snapshot ? 0 : take_snapshot(d, fd);

	if (result)
		return result;
	char *piece = memory_alloc(SNAPSHOT_BYTES);

	if (!piece)
		return -ENOMEM;
	descriptor_lock(d);
	size_t length = d->snapshot ? strlen(d->snapshot) : 0;

	if (offset < length) {
		result = (long)MIN(buffer.iov_len, length - offset);
		memcpy(piece, d->snapshot + offset, result);
	}
	descriptor_unlock(d);
	if (user_copy(buffer.iov_base, piece, result))
		result = -EFAULT;
	memory_free(piece, SNAPSHOT_BYTES);
	return result;
}

static long write_name(struct descriptor *d, int fd, struct iovec buffer)
{
	struct place place = descriptor_place(d);
	char name[THREAD_NAME_BYTES] = "";

	/* Only comm opens for writing, and an empty vector checks the mode and nothing more. */
	long result = sys(SYS_writev, fd, NULL, 0);

	if (result || place.kind != PLACE_NAME)
		return result ? result : -EINVAL;
	if (user_copy(name, buffer.iov_base, MIN(buffer.iov_len, sizeof(name) - 1)))
		return -EFAULT;
	struct thread *t = thread_find_and_lock(place.id);

	if (!t)
		return -ESRCH;
	memset(t->name, 0, sizeof(t->name));
	memcpy(t->name, name, strlen(name));
	unlock(&t->lock);
	if (place.id == process_id) /* ps shows the leader's */
		sys(SYS_write, fd, name, strlen(name));
	return (long)buffer.iov_len;
}

long thread_file_transfer(struct thread *self, struct descriptor *d)
{
	long number = self->call, done = 0, moved = 0;
	bool reading = number == SYS_read || number == SYS_readv || number == SYS_pread64 ||
		       number == SYS_preadv || number == SYS_preadv2;
	bool plain = number == SYS_read || number == SYS_write || number == SYS_pread64;
	bool own_offset = number == SYS_read || number == SYS_readv ||
			  (number == SYS_preadv2 && ARG(self, 3) == -1);
	int fd = INT_ARG(self, 0);
	long offset = own_offset ? sys(SYS_lseek, fd, 0, SEEK_CUR) : ARG(self, 3);
	struct iovec buffer = { POINTER_ARG(self, 1), ARG(self, 2) };

	if ((reading ? offset < 0 : number != SYS_write && number != SYS_writev) ||
	    (!plain && (size_t)ARG(self, 2) > MOST_BUFFERS))
		return call_directly(self); /* for the kernel to refuse */
	for (long i = 0; i < (plain ? 1 : ARG(self, 2)) && moved >= 0; i++) {
		if (!plain && USER_READ(&buffer, (struct iovec *)ARG(self, 1) + i))
			return -EFAULT;
		moved = reading ? read_piece(d, fd, buffer, offset + done) :
				  write_name(d, fd, buffer);
		done += MAX(moved, 0);
	}
	if (own_offset && done)
		sys(SYS_lseek, fd, offset + done, SEEK_SET);
	return done ? done : moved;
}
