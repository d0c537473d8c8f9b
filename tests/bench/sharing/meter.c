/* meter.c - counts which cache lines the runtime's kernel threads share.
 *
 * The runtime is compiled with -fsanitize=thread and linked with this file in place of libtsan, so
 * each of its loads, stores and atomics arrives here. The GS base tells kernel threads apart. At
 * the end the lines are ranked by the transfers between caches that they would cause if the kernel
 * threads' visits interleaved at random, as they do when each has a CPU of its own. A visit is a
 * burst of accesses. It also counts the times that a line did change hands. */
#include <stdio.h>

#include "base/base.h"

enum { LINE_SHIFT = 6, LINES = 1 << 20, VISITORS = 1 << 22, ACTORS = 2048, PROBES = 64 };
enum { BURST = 256, SHOWN = 4 };

static struct line {
	uintptr_t number;
	void *writer;	/* the code that wrote it last */
	unsigned owner; /* the actor that wrote it last, plus one */
	/* These are summed at the end. */
	unsigned users;
	uint64_t reads, writes, transfers;
} lines[LINES];

/* One actor's visits to one line. */
static struct visitor {
	uintptr_t key;		 /* the line's index times ACTORS, plus the actor, plus one */
	uint32_t visits, writes; /* all, and those that wrote */
	uint32_t began;		 /* the last one, on its actor's clock */
	bool wrote;
} visitors[VISITORS];

static struct actor {
	uintptr_t base;
	uint32_t clock;
	uint64_t lines_taken;
} CACHE_ALIGNED actors[ACTORS];
static uint64_t dropped;
static bool counting;

extern const char library_start[] __asm__("__ehdr_start");

static bool claim(uintptr_t *slot, uintptr_t key)
{
	uintptr_t seen = __atomic_load_n(slot, __ATOMIC_RELAXED);

	if (!seen)
		seen = __sync_val_compare_and_swap(slot, 0, key);
	return !seen || seen == key;
}

/* Finds or adds the entry whose first field is `key`. NULL if there is no room. */
static void *look_up(void *table, size_t count, size_t size, uintptr_t key)
{
	for (unsigned i = 0; i < PROBES; i++) {
		void *entry = (char *)table + ((key * 0x9e3779b97f4a7c15 >> 40) + i) % count * size;

		if (claim(entry, key))
			return entry;
	}
	dropped++;
	return NULL;
}
#define LOOK_UP(table, key) look_up(table, ARRAY_SIZE(table), sizeof(*(table)), key)

static void visit(struct line *line, struct actor *actor, bool writes, void *code)
{
	unsigned owner = actor - actors + 1;
	struct visitor *own = LOOK_UP(visitors, (line - lines) * ACTORS + owner);
	uint32_t now = ++actor->clock;

	if (!own)
		return;
	if (now - own->began > BURST || !own->visits) {
		own->visits++;
		own->began = now;
		own->wrote = false;
	}
	if (!writes)
		return;
	own->writes += !own->wrote;
	own->wrote = true;
	actor->lines_taken += line->owner && line->owner != owner;
	line->owner = owner;
	line->writer = code;
}

static void note(const volatile void *address, bool writes, void *code)
{
	uintptr_t base;

	if (!counting)
		return;
	__asm__ volatile("rdgsbase %0" : "=r"(base));
	struct actor *actor = LOOK_UP(actors, base + 1);
	struct line *line = LOOK_UP(lines, (uintptr_t)address >> LINE_SHIFT);

	if (actor && line)
		visit(line, actor, writes, code);
}

/* A signal, or a new kthread that still has its parent's base, may have upset a count. */
static uint32_t reads_of(const struct visitor *visitor)
{
	return visitor->visits - MIN(visitor->writes, visitor->visits);
}

static void add_visits(struct line *line, const struct visitor *visitor)
{
	line->users++;
	line->reads += reads_of(visitor);
	line->writes += visitor->writes;
}

/* A read misses if another has written since this actor's last visit. A write misses if another has
 * visited the line since this actor's last write. */
static void add_transfers(struct line *line, const struct visitor *visitor)
{
	uint64_t reads = reads_of(visitor), writes = visitor->writes;
	/* One that was in the midst of a visit when the counting ended may have added to its own.
	 */
	uint64_t other_writes = line->writes - MIN(writes, line->writes);
	uint64_t other_visits = line->reads - MIN(reads, line->reads) + other_writes;

	line->transfers += reads * other_writes / MAX(other_writes + reads + writes, 1);
	line->transfers += writes * other_visits / MAX(other_visits + writes, 1);
}

static void for_each_visitor(void (*add)(struct line *, const struct visitor *))
{
	for (const struct visitor *visitor = visitors; visitor < visitors + VISITORS; visitor++)
		if (visitor->key)
			add(&lines[(visitor->key - 1) / ACTORS], visitor);
}

/* The workload calls this first, so that no page fault looks like a long run later. */
EXPORTED void weft_meter_prepare(void)
{
	memset(lines, 0, sizeof(lines));
	memset(visitors, 0, sizeof(visitors));
}

/* These two come around the part that is to be measured. */
EXPORTED void weft_meter_begin(void)
{
	counting = true;
}

EXPORTED void weft_meter_end(void)
{
	counting = false;
}

/* And this once its threads rest. */
EXPORTED void weft_meter_report(void)
{
	struct line hottest[SHOWN + 1] = { 0 };
	uint64_t taken = 0;

	for_each_visitor(add_visits);
	for_each_visitor(add_transfers);
	for (const struct line *line = lines; line < lines + LINES; line++) {
		int rank = SHOWN;

		for (; rank > 0 && hottest[rank - 1].transfers < line->transfers; rank--)
			hottest[rank] = hottest[rank - 1];
		hottest[rank] = *line;
	}
	for (int i = 0; i < ACTORS; i++)
		taken += actors[i].lines_taken;
	printf("taken %lu dropped %lu\n", taken, dropped);
	for (int i = 0; i < SHOWN && hottest[i].transfers; i++)
		printf("line %lu %u %lx\n", hottest[i].transfers, hottest[i].users,
		       (uintptr_t)hottest[i].writer - 1 - (uintptr_t)library_start);
}

/* What the compiler calls. The orders that it passes last are left out: all is sequential here. */
/* clang-format off */
#define HOOK(type, name, ...)                                        \
	type hook_##name(__VA_ARGS__) __asm__("__tsan_" #name);      \
	type hook_##name(__VA_ARGS__)
#define NOTE(writes) note(at, writes, __builtin_return_address(0))
#define PLAIN(suffix)                                                \
	HOOK(void, read##suffix, void *at) { NOTE(false); }          \
	HOOK(void, write##suffix, void *at) { NOTE(true); }
#define MODIFY(bits, name)                                                                      \
	HOOK(uint##bits##_t, atomic##bits##_##name, _Atomic uint##bits##_t *at,                 \
	     uint##bits##_t value) { NOTE(true); return atomic_##name(at, value); }
#define COMPARE(bits, strength)                                                                 \
	HOOK(bool, atomic##bits##_compare_exchange_##strength, _Atomic uint##bits##_t *at,      \
	     uint##bits##_t *expected, uint##bits##_t value)                                    \
	{ NOTE(true); return CAS(at, expected, value); }
#define ATOMIC(bits)                                                                            \
	HOOK(uint##bits##_t, atomic##bits##_load, _Atomic uint##bits##_t *at)                   \
	{ NOTE(false); return atomic_load(at); }                                                \
	HOOK(void, atomic##bits##_store, _Atomic uint##bits##_t *at, uint##bits##_t value)      \
	{ NOTE(true); atomic_store(at, value); }                                                \
	MODIFY(bits, exchange) MODIFY(bits, fetch_add) MODIFY(bits, fetch_sub)                  \
	MODIFY(bits, fetch_and) MODIFY(bits, fetch_or) MODIFY(bits, fetch_xor)                  \
	COMPARE(bits, strong) COMPARE(bits, weak)

PLAIN(1) PLAIN(2) PLAIN(4) PLAIN(8) PLAIN(16) PLAIN(_range)
ATOMIC(8) ATOMIC(16) ATOMIC(32) ATOMIC(64)
HOOK(void, atomic_thread_fence, void) { atomic_thread_fence(memory_order_seq_cst); }
HOOK(void, atomic_signal_fence, void) {}
HOOK(void, init, void) {}
