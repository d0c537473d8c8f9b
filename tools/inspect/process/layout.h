/* layout.h - the runtime's description of itself (preload/description.h), checked and sorted out.
 * Every offset is known to lie within its record, so a record that has been read can be indexed. */
#pragma once

#include "common/output.h"
#include "preload/description.h"
#include "process/reader.h"

/* In DWARF's order. */
enum { RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, RIP = 16, REGISTER_COUNT };
enum { MAX_REASONS = 32, MAX_COUNTERS = 256, MAX_ENTRIES = 1024, MAX_RECORD_BYTES = 1 << 16 };

enum { POLICY_COUNT = 3, XMM_BYTES = 256 };

/* Ends with NULL. */
extern const char *const policy_words[POLICY_COUNT + 1];

struct counter_place {
	char group[DESCRIPTION_NAME_BYTES], key[DESCRIPTION_NAME_BYTES];
	uint64_t offset;
};

struct layout {
	uint64_t active_at, first_kthread_at, chunk_count_at, chunks_at;
	uint64_t chunk_stride, chunk_threads, state_parked, reason_sleep;
	uint64_t role_carrier, role_promoted, role_pool;
	uint64_t entry_interrupted, decline_reason_at, excluded_at, departure_at,
		departure_for_good;
	struct {
		uint64_t size, id, name, state, call, entry, kthread, own_kthread, cpu_ticks;
		uint64_t clear_id_at, left_at, reason, fs_base, registers[REGISTER_COUNT];
		uint64_t eflags, xmm, mxcsr, saved_wide;
	} thread;
	struct {
		uint64_t size, next, tid, role, current, program, switches, stack, stacks_below,
			carrier, node, switched_at, waits_since;
		uint64_t cause, lease_reason, lease_call, dismissed;
	} kthread;
	struct {
		uint64_t at, records, size, buckets, total_ns;
	} latency;
	struct {
		uint64_t policy_at, policies[POLICY_COUNT];
		uint64_t of_thread, of_kthread, cpu_mark_ticks, cpu_mark_ns;
	} lease;
	struct {
		uint64_t index, holder, first_holder, cpu_offset, run_next, queue_head, queue_tail,
			inbox_length;
	} carrier;
	struct {
		uint64_t index, ready_length, hogs_length;
	} node;
	struct {
		uint64_t traps_at, at, count_at, size, address, number, traps;
	} site;
	struct {
		uint64_t at, count, size, chains, chain_count;
	} job_queue;
	struct {
		uint64_t at, link, first_job;
	} group;
	struct {
		uint64_t size, job, next, kind, name, function, coroutine_kind;
	} task;
	struct {
		uint64_t at, lists, list_stride, size, link, is_named, activity, function, line;
		uint64_t running, parked, first_reason;
	} coroutine;
	char reasons[MAX_REASONS][DESCRIPTION_NAME_BYTES]; /* empty where there is none */
	unsigned counter_count;
	struct counter_place counters[MAX_COUNTERS];
};

/* The description's address in the runtime, which is mapped from `start` to `end`; or 0. This needs
 * no file, since that may have been replaced, or lie on another machine. */
uint64_t layout_find(struct reader memory, uint64_t start, uint64_t end);
/* Returns a complaint, which the caller frees, if it is damaged or of another version. */
char *layout_read(struct layout *layout, struct reader memory, uint64_t address);
/* From the library's file, where the addresses mean nothing. Dies where that would complain. */
void layout_read_file(struct layout *layout, int fd);
struct thread_record {
	uint64_t address;
	uint32_t place; /* threads are visited in this order */
	const char *bytes;
};

/* Visits the live threads. False if their table is damaged. */
bool layout_visit_threads(const struct layout *layout, struct reader memory,
			  void (*visit)(const struct thread_record *record, void *data),
			  void *data);
const char *layout_reason(const struct layout *layout, unsigned reason);
/* A switch is counted under the reason for which the incoming thread had left. */
bool layout_can_resume_from(const struct layout *layout, unsigned reason);
/* The index in `counters`. Dies if there is none. */
unsigned layout_counter(const struct layout *layout, const char *group, const char *key);
